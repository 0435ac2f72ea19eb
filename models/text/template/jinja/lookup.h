#pragma once

#include "models/text/template/jinja/value.h"

namespace reprise::jinja {

/// `object.name`: a method or attribute if there is one, else an item.
Value get_attribute(const Value& object, const Value& name);
/// `object[key]`: an item if there is one, else a method or attribute.
Value get_item(const Value& object, const Value& key);
/// `object[start:stop:step]`, with none for a bound left out. Strings count code points.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);
/// Follows the `attribute` argument of a filter, such as "function.name". Absent means `object`.
Value get_path(const Value& object, const Value& path);

}  // namespace reprise::jinja
