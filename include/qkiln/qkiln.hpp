#pragma once

// The whole C++ API. The C interface is qkiln.h, and the executors for other thread pools are under adapters/.

// IWYU pragma: begin_exports
#include "qkiln/add.h"
#include "qkiln/checked_buffer.h"
#include "qkiln/convolution.h"
#include "qkiln/dynamic_quantizer.h"
#include "qkiln/elementwise.h"
#include "qkiln/engine.h"
#include "qkiln/error.h"
#include "qkiln/executor.h"
#include "qkiln/matmul.h"
#include "qkiln/memory_desc.h"
#include "qkiln/normalization.h"
#include "qkiln/output_stage.h"
#include "qkiln/padding.h"
#include "qkiln/pooling.h"
#include "qkiln/reorder.h"
#include "qkiln/resize.h"
#include "qkiln/thread_pool.h"
#include "qkiln/tiles.h"
#include "qkiln/types.h"
// IWYU pragma: end_exports
