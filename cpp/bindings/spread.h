#pragma once

#include <string>

#include "batchloom/order/mixer.h"

namespace batchloom {

inline Mixer::Spread spread_of(const std::string& name) {
  using enum Mixer::Spread;
  return name == "regular" ? regular : name == "spaced" ? spaced : scattered;
}

}  // namespace batchloom
