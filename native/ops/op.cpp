#include "ops/op.h"

#include <algorithm>
#include <map>

namespace wakeful {

Value NodeReader::next(const std::vector<int>& ids, size_t& cursor,
                       std::initializer_list<Kind> kinds, int axis, int width) const {
  require(cursor < ids.size(), "a value is missing");
  const int id = ids[cursor++];
  require(id >= 0 && size_t(id) < values_.size(), "no such value");
  const ValueSpec& spec = values_[id];
  require(std::count(kinds.begin(), kinds.end(), spec.kind), "a value is of the wrong kind");
  require(axis == kAny || axis == spec.axis, "a value is on the wrong axis");
  require(width == kAny || width == spec.width, "a value has the wrong width");
  return {id, spec.axis, spec.width};
}

Value NodeReader::floats(int axis, int width) {
  return next(node_.inputs, input_, {Kind::kInternal, Kind::kFloatInput, Kind::kFloatOutput}, axis,
              width);
}

Value NodeReader::optional_floats(int axis, int width) {
  if (input_ >= node_.inputs.size() || node_.inputs[input_] != -1) return floats(axis, width);
  ++input_;
  return {};
}

// Indices come only from the caller, so that all of them are checked before the step starts.
Value NodeReader::ints(int axis, int width) {
  return next(node_.inputs, input_, {Kind::kIntInput}, axis, width);
}

Value NodeReader::cache() { return next(node_.inputs, input_, {Kind::kCache}, kAny, kAny); }

Value NodeReader::float_output(int axis, int width) {
  return next(node_.outputs, output_, {Kind::kInternal, Kind::kFloatOutput}, axis, width);
}

Value NodeReader::int_output(int axis, int width) {
  return next(node_.outputs, output_, {Kind::kIntOutput}, axis, width);
}

int NodeReader::integer(int low, int high) {
  require(attribute_ < node_.attributes.size(), "an attribute is missing");
  const double value = node_.attributes[attribute_++];
  require(value >= low && value <= high, "an attribute is out of range");
  return int(value);
}

float NodeReader::real() {
  require(attribute_ < node_.attributes.size(), "an attribute is missing");
  return float(node_.attributes[attribute_++]);
}

const uint8_t* NodeReader::weight_bytes(size_t size) {
  require(weight_ < node_.weights.size(), "a weight is missing");
  const Bytes& bytes = node_.weights[weight_++];
  require(bytes.size == size, "a weight has the wrong size");
  require(reinterpret_cast<uintptr_t>(bytes.data) % 4 == 0, "a weight is misaligned");
  return bytes.data;
}

void NodeReader::finish() const {
  require(input_ == node_.inputs.size() && output_ == node_.outputs.size() &&
              attribute_ == node_.attributes.size() && weight_ == node_.weights.size(),
          "an op was given more than it takes");
}

void Arena::grow(size_t size) {
  data_.reset();
  size_ = 0;
  data_.reset(static_cast<uint8_t*>(::operator new(size, std::align_val_t{64})));
  size_ = size;
}

void Frame::require_within(Value value, int low, int high, const char* message) const {
  const int32_t* begin = data<int32_t>(value);
  const int32_t* end = begin + size_t(rows(value)) * value.width;
  require(std::all_of(begin, end, [&](int32_t x) { return x >= low && x < high; }), message);
}

std::unique_ptr<Op> make_op(const NodeSpec& node, const std::vector<ValueSpec>& values) {
  static const std::map<std::string, OpFactory*> factories = {
      {"embed", make_embed},
      {"add_positions", make_add_positions},
      {"take_rows", make_take_rows},
      {"unfold", make_unfold},
      {"layer_norm", make_layer_norm},
      {"rms_norm", make_rms_norm},
      {"rope", make_rope},
      {"peaks", make_peaks},
      {"magnitude", make_magnitude},
      {"linear", make_linear},
      {"gated_linear", make_gated_linear},
      {"short_conv", make_short_conv},
      {"lstm", make_lstm},
      {"attention", make_attention},
      {"cache_write", make_cache_write},
      {"cached_attention", make_cached_attention},
      {"attention_weights", make_attention_weights},
      {"quantize", make_quantize},
      {"static_linear", make_static_linear},
      {"outlier_linear", make_outlier_linear},
      {"narrow", make_narrow},
      {"operand", make_operand},
      {"epilogue", make_epilogue},
      {"join", make_join},
      {"logits", make_logits},
      {"depthwise_conv", make_depthwise_conv},
      {"relative_attention", make_relative_attention},
      {"transducer", make_transducer},
      {"draw", make_draw},
      {"local_attention", make_local_attention},
      {"merge_rows", make_merge_rows},
      {"top_tokens", make_top_tokens},
      {"line_conv", make_line_conv},
      {"rectify", make_rectify},
      {"instance_norm", make_instance_norm},
      {"moments", make_moments},
      {"bi_lstm", make_bi_lstm},
  };
  const auto factory = factories.find(node.op);
  require(factory != factories.end(), "no such op");
  NodeReader reader(node, values);
  std::unique_ptr<Op> op = factory->second(reader);
  reader.finish();
  return op;
}

}  // namespace wakeful
