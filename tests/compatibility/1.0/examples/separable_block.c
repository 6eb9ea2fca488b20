/* MobileNet's building block on the program's own threads: quantize, 3x3 depthwise, 1x1 pointwise, dequantize. */

#include <pthread.h>
#include <qkiln/qkiln.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 56, PIXELS = SIDE * SIDE, CHANNELS = 32, ELEMENTS = PIXELS * CHANNELS, THREADS = 4 };

static const float activation_scale = 0.125F;
static const int32_t zero_point = 128;
static const float weight_scale = 1.0F / 64;

static void check(qkiln_status status) {
  if (status == QKILN_OK) return;
  puts(qkiln_last_error());
  exit(EXIT_FAILURE); /* NOLINT(concurrency-mt-unsafe): only the main thread calls this. */
}

/* ---- The simplest executor. A real program hands the tasks to its pool here. ---- */

typedef struct {
  qkiln_task task;
  void* task_context;
  int first, count;
} share;

static void* run_share(void* argument) {
  const share* mine = argument;
  for (int index = mine->first; index < mine->count; index += THREADS) mine->task(mine->task_context, index);
  return NULL;
}

static void parallel_for(void* context, int count, qkiln_task task, void* task_context) {
  (void)context;
  share shares[THREADS];
  pthread_t threads[THREADS];
  int started = 0;
  for (int i = 0; i < THREADS; ++i) {
    shares[i] = (share){task, task_context, i, count};
    if (pthread_create(&threads[started], NULL, run_share, &shares[i]) == 0) {
      ++started;
    } else {
      run_share(&shares[i]);
    }
  }
  while (started > 0) pthread_join(threads[--started], NULL);
}

static const qkiln_executor own_threads = {THREADS, parallel_for, NULL};

/* ---- The layers. For brevity each is planned, run once and destroyed; a real program keeps its plans. ---- */

static void convolve(const int8_t* weights, size_t weights_bytes, int kernel, int groups, const void* src, void* dst) {
  qkiln_weights_desc weights_desc;
  qkiln_weights_desc_init(&weights_desc, sizeof weights_desc);
  weights_desc.out_channels = weights_desc.in_channels = CHANNELS;
  weights_desc.groups = groups;
  weights_desc.spatial_rank = 2;
  weights_desc.kernel[0] = weights_desc.kernel[1] = kernel;
  qkiln_packed_weights* packed = NULL;
  check(qkiln_packed_weights_create(NULL, &weights_desc, weights, weights_bytes, &packed));

  qkiln_convolution_desc desc;
  qkiln_convolution_desc_init(&desc, sizeof desc);
  desc.input[0] = desc.input[1] = SIDE;
  check(qkiln_same_padding(2, desc.input, weights_desc.kernel, NULL, NULL, QKILN_ODD_PIXEL_END, &desc.padding));
  qkiln_convolution* convolution = NULL;
  check(qkiln_convolution_create(packed, &desc, &convolution));

  float multiplier = 0;
  check(qkiln_onnx_multiplier(activation_scale, weight_scale, activation_scale, &multiplier));
  qkiln_quantization_values values;
  qkiln_quantization_values_init(&values, sizeof values);
  values.src_zero_point = values.dst_zero_point = zero_point;
  values.multipliers = (qkiln_floats){&multiplier, 1};
  qkiln_quantization* quantization = NULL;
  check(qkiln_quantization_create(convolution, &values, &quantization));

  qkiln_convolution_buffers buffers = {.src = src, .src_bytes = ELEMENTS, .dst = dst, .dst_bytes = ELEMENTS};
  check(qkiln_convolution_scratch_bytes(convolution, own_threads.concurrency, &buffers.scratch_bytes));
  buffers.scratch = malloc(buffers.scratch_bytes);
  check(qkiln_convolution_run(convolution, &buffers, quantization, &own_threads));

  free(buffers.scratch);
  qkiln_quantization_destroy(quantization);
  qkiln_convolution_destroy(convolution);
  qkiln_packed_weights_destroy(packed);
}

/* Quantizes or dequantizes, and changes the layout in the same pass. */
static void convert(const qkiln_memory_desc* from, const qkiln_memory_desc* to, const void* src, void* dst) {
  qkiln_reorder_options options;
  qkiln_reorder_values values;
  qkiln_reorder_options_init(&options, sizeof options);
  qkiln_reorder_values_init(&values, sizeof values);
  if (qkiln_memory_desc_info(from)->type == QKILN_F32) {
    options.dst_scales = options.dst_zero_points = QKILN_PER_TENSOR;
    values.dst_scales = (qkiln_floats){&activation_scale, 1};
    values.dst_zero_points = (qkiln_int32s){&zero_point, 1};
  } else {
    options.src_scales = options.src_zero_points = QKILN_PER_TENSOR;
    values.src_scales = (qkiln_floats){&activation_scale, 1};
    values.src_zero_points = (qkiln_int32s){&zero_point, 1};
  }
  qkiln_reorder* reorder = NULL;
  qkiln_reorder_scales* scales = NULL;
  check(qkiln_reorder_create(NULL, from, to, &options, &reorder));
  check(qkiln_reorder_scales_create(reorder, &values, &scales));

  const qkiln_reorder_buffers buffers = {.src = src,
                                         .src_bytes = qkiln_memory_desc_info(from)->size_bytes,
                                         .dst = dst,
                                         .dst_bytes = qkiln_memory_desc_info(to)->size_bytes};
  check(qkiln_reorder_run(reorder, &buffers, scales, &own_threads));

  qkiln_reorder_scales_destroy(scales);
  qkiln_reorder_destroy(reorder);
}

int main(void) {
  /* The depthwise filters keep their centre tap, and the pointwise ones reverse the channels. */
  static int8_t depthwise_weights[CHANNELS][3][3];
  static int8_t pointwise_weights[CHANNELS][CHANNELS];
  for (int c = 0; c < CHANNELS; ++c) depthwise_weights[c][1][1] = pointwise_weights[c][CHANNELS - 1 - c] = 64;

  static float input[ELEMENTS];
  static float output[ELEMENTS];
  static uint8_t ping[ELEMENTS];
  static uint8_t pong[ELEMENTS];
  for (int i = 0; i < ELEMENTS; ++i) input[i] = (float)((i % 251) - 125) * activation_scale;

  const int64_t dims[] = {1, CHANNELS, SIDE, SIDE};
  qkiln_memory_desc* real = NULL;
  qkiln_memory_desc* quantized = NULL;
  check(qkiln_memory_desc_create(4, dims, QKILN_F32, "nchw", &real));
  check(qkiln_memory_desc_create(4, dims, QKILN_U8, "nhwc", &quantized));

  convert(real, quantized, input, ping);
  convolve(&depthwise_weights[0][0][0], sizeof depthwise_weights, 3, CHANNELS, ping, pong);
  convolve(&pointwise_weights[0][0], sizeof pointwise_weights, 1, 1, pong, ping);
  convert(quantized, real, ping, output);

  qkiln_memory_desc_destroy(quantized);
  qkiln_memory_desc_destroy(real);

  int right = 1;
  for (int i = 0; i < PIXELS; ++i) right = right && output[i] == input[ELEMENTS - PIXELS + i];
  printf("The first output channel %s the last input channel\n", right ? "equals" : "differs from");
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
