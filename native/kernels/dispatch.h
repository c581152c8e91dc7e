// Which tiers this processor and operating system can run.
#pragma once

#include <string>
#include <vector>

#include "kernels/kernels.h"

namespace wakeful {

// Slowest first. The first is always the portable tier.
const std::vector<const Kernels*>& supported_tiers();

// Throws std::invalid_argument unless the tier is supported.
const Kernels& find_tier(const std::string& name);

}  // namespace wakeful
