#pragma once

#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

#include "ir/dialect.h"

#define GET_OP_CLASSES
#include "ir/plan_op.h.inc"
