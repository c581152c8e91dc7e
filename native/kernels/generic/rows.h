// Kernels that work along one row of floats.

// The sum of add(total, x) over a row whose end is filled out with `fill`. Four totals are kept,
// so that no addition waits for the one before.
template <class Add>
WAKEFUL_INLINE float sum_over(const float* x, int width, float fill, Add add) {
  Vec sums[4] = {splat(0.0f), splat(0.0f), splat(0.0f), splat(0.0f)};
  int i = 0;
  for (; i + 4 * kLanes <= width; i += 4 * kLanes) {
    WAKEFUL_UNROLL
    for (int v = 0; v < 4; ++v) sums[v] = add(sums[v], load(x + i + v * kLanes));
  }
  for (; i < width; i += kLanes) sums[0] = add(sums[0], load_some(x + i, width - i, fill));
  return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

void layer_norm(const float* x, int width, const float* weight, const float* bias, float epsilon,
                float* out) {
  const float mean = sum_over(x, width, 0.0f, add) / float(width);
  const float squares = sum_over(x, width, mean, [&](Vec sum, Vec value) {
    return mul_add(value - splat(mean), value - splat(mean), sum);
  });
  const Vec scale = splat(1.0f / sqrtf(squares / float(width) + epsilon));
  for (int i = 0; i < width; i += kLanes) {
    const int left = width - i;
    const Vec normal = (load_some(x + i, left) - splat(mean)) * scale;
    store_some(out + i, left,
               mul_add(normal, load_some(weight + i, left), load_some(bias + i, left)));
  }
}

void rms_norm(const float* x, int width, const float* weight, float epsilon, float* out) {
  Vec squares = splat(0.0f);
  for (int i = 0; i < width; i += kLanes) {
    const Vec value = load_some(x + i, width - i);
    squares = mul_add(value, value, squares);
  }
  const Vec scale = splat(1.0f / sqrtf(sum_of(squares) / float(width) + epsilon));
  for (int i = 0; i < width; i += kLanes) {
    const int left = width - i;
    store_some(out + i, left, load_some(x + i, left) * scale * load_some(weight + i, left));
  }
}

void rope(const float* x, int half, const float* turns, float* out) {
  for (int i = 0; i < half; i += kLanes) {
    const int left = half - i;
    const Vec a = load_some(x + i, left), b = load_some(x + half + i, left);
    const Vec cosine = load_some(turns + i, left), sine = load_some(turns + half + i, left);
    store_some(out + i, left, a * cosine - b * sine);
    store_some(out + half + i, left, b * cosine + a * sine);
  }
}

void gate(const float* gates, const float* x, int width, float* out) {
  for (int i = 0; i < width; i += kLanes) {
    const Vec value = load_some(gates + i, width - i);
    store_some(out + i, width - i, value * sigmoid(value) * load_some(x + i, width - i));
  }
}

void add_scaled(const int16_t* levels, int width, float factor, float* out) {
  int i = 0;
  for (; i + kLanes <= width; i += kLanes)
    store(out + i, mul_add(load(levels + i), splat(factor), load(out + i)));
  WAKEFUL_NO_UNROLL
  for (; i < width; ++i) out[i] += factor * levels[i];
}

void round_to_steps(const float* x, int width, float divisor, float limit, float step, float* out) {
  for (int i = 0; i < width; i += kLanes) {
    const Vec level =
        min(max(load_some(x + i, width - i) / splat(divisor), splat(-limit)), splat(limit));
    store_some(out + i, width - i, (level + splat(kRounder) - splat(kRounder)) * splat(step));
  }
}

// x is `width` real parts, then `width` imaginary parts.
void magnitude(const float* x, int width, bool squared, float* out) {
  for (int i = 0; i < width; i += kLanes) {
    const Vec real = load_some(x + i, width - i), imaginary = load_some(x + width + i, width - i);
    const Vec power = mul_add(real, real, imaginary * imaginary);
    store_some(out + i, width - i, squared ? power : sqrt(power));
  }
}

// The gates come in the order input, forget, candidate, output.
void lstm_cell(const float* gates, int width, float* hidden, float* cell) {
  for (int i = 0; i < width; i += kLanes) {
    const int left = width - i;
    const auto gate = [&](int index) { return load_some(gates + index * width + i, left); };
    const Vec kept = sigmoid(gate(1)) * load_some(cell + i, left);
    const Vec updated = mul_add(sigmoid(gate(0)), tanh(gate(2)), kept);
    store_some(cell + i, left, updated);
    store_some(hidden + i, left, sigmoid(gate(3)) * tanh(updated));
  }
}

void panel_maxima(const float* x, const float* slack, float factor, int count, float* out) {
  int start = 0;
  for (; start + kLanes * kPanel <= count; start += kLanes * kPanel, out += kLanes) {
    Vec bests[kLanes];
    WAKEFUL_UNROLL
    for (int panel = 0; panel < kLanes; ++panel) {
      bests[panel] = splat(-INFINITY);
      WAKEFUL_UNROLL
      for (int i = 0; i < kPanel; i += kLanes) {
        const int at = start + panel * kPanel + i;
        bests[panel] =
            max(bests[panel],
                slack ? mul_add(load(slack + at), splat(factor), load(x + at)) : load(x + at));
      }
    }
    transpose(bests);
    WAKEFUL_UNROLL
    for (int i = 1; i < kLanes; ++i) bests[0] = max(bests[0], bests[i]);
    store(out, bests[0]);
  }
  for (; start < count; start += kPanel) {
    Vec best = splat(-INFINITY);
    for (int i = start; i < smaller(start + kPanel, count); i += kLanes) {
      const Vec value = load_some(x + i, count - i, -INFINITY);
      best =
          max(best, slack ? mul_add(load_some(slack + i, count - i), splat(factor), value) : value);
    }
    *out++ = max_of(best);
  }
}

float sum_exp(const float* x, int count, float shift, float factor) {
  Vec sum = splat(0.0f);
  for (int i = 0; i < count; i += kLanes) {
    sum = sum +
          exp2((load_some(x + i, count - i, -INFINITY) - splat(shift)) * splat(factor * kLog2E));
  }
  return sum_of(sum);
}
