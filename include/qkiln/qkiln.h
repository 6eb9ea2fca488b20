/* The C interface: C99, or C++ without exceptions. It mirrors the C++ headers, which say what each field means.
 *
 * - A function that returns a qkiln_status has written and changed nothing if it fails.
 * - A function that returns anything else answers 0 or NULL to a bad argument. qkiln_last_error says why in both cases.
 * - A struct that starts with `struct_size` may grow in later releases. Fill it with its `_init` function first.
 * - Handles may be destroyed in any order, and destroying NULL does nothing. Strings and arrays live with their handle.
 * - A NULL engine is the default one. With a NULL executor, work runs on the calling thread.
 */
#pragma once

/* IWYU pragma: begin_exports */
#include "qkiln/c/add.h"
#include "qkiln/c/convolution.h"
#include "qkiln/c/core.h"
#include "qkiln/c/dynamic_quantizer.h"
#include "qkiln/c/elementwise.h"
#include "qkiln/c/matmul.h"
#include "qkiln/c/normalization.h"
#include "qkiln/c/pooling.h"
#include "qkiln/c/reorder.h"
#include "qkiln/c/resize.h"
/* IWYU pragma: end_exports */
