#include <array>
#include <string>
#include <thread>
#include <vector>

#include "c/handles.h"
#include "qkiln/engine.h"

namespace qkiln::testing {
namespace {

TEST(CNames, RoundTrip) {
  EXPECT_EQ(qkiln_version(), version());
  std::int32_t parsed = -1;
  EXPECT_TRUE(ok(qkiln_parse_data_type("bf16", &parsed)) && parsed == QKILN_BF16);
  EXPECT_TRUE(ok(qkiln_parse_isa("AVX2", &parsed)) && parsed == QKILN_ISA_AVX2);
  EXPECT_TRUE(ok(qkiln_parse_rounding("reciprocal_even", &parsed)) && parsed == QKILN_ROUNDING_RECIPROCAL_EVEN);
  EXPECT_STREQ(qkiln_data_type_name(QKILN_S16), "s16");
  EXPECT_STREQ(qkiln_isa_name(QKILN_ISA_AVX_VNNI), "avx_vnni");
  EXPECT_STREQ(qkiln_rounding_name(QKILN_ROUNDING_DIVIDE_EVEN), "divide_even");
  EXPECT_EQ(qkiln_data_type_size(QKILN_S32), 4);
}

TEST(CErrors, NameTheArgumentAndWriteNothing) {
  qkiln_isa isa = 42;
  EXPECT_TRUE(fails(qkiln_parse_isa("neon", &isa), "neon"));
  EXPECT_TRUE(fails(qkiln_parse_isa(nullptr, &isa), "name is NULL"));
  EXPECT_TRUE(fails(qkiln_parse_isa("avx2", nullptr), "isa is NULL"));
  EXPECT_EQ(isa, 42);
  EXPECT_EQ(qkiln_data_type_name(99), nullptr);
  EXPECT_STREQ(qkiln_last_error(), "type is 99; it must be from 0 to 6");
  EXPECT_EQ(qkiln_convolution_dst_bytes(nullptr), 0);
  EXPECT_STREQ(qkiln_last_error(), "convolution is NULL");
  EXPECT_TRUE(fails(qkiln_convolution_run(nullptr, nullptr, nullptr, nullptr), "is NULL"));
  EXPECT_TRUE(fails(qkiln_reorder_run(nullptr, nullptr, nullptr, nullptr), "is NULL"));
  EXPECT_TRUE(fails(qkiln_pooling_run(nullptr, nullptr, nullptr, nullptr), "is NULL"));
  EXPECT_TRUE(fails(qkiln_add_run(nullptr, nullptr, nullptr, nullptr), "is NULL"));
  EXPECT_TRUE(fails(qkiln_parse_isa(std::string(5000, 'x').c_str(), &isa), "xxx"));
}

TEST(CErrors, BelongToTheirThread) {
  qkiln_isa_name(-7);
  std::thread([] {
    EXPECT_STREQ(qkiln_last_error(), "");
    qkiln_isa_name(-8);
  }).join();
  EXPECT_STREQ(qkiln_last_error(), "isa is -7; it must be from 0 to 5");
}

TEST(CStructs, MayComeFromALaterReleaseIfItsFieldsAreUnused) {
  struct {
    qkiln_add_desc desc;
    std::int64_t later_field;
  } grown{.desc = {}, .later_field = 99};
  qkiln_add_desc_init(&grown.desc, sizeof(grown));
  EXPECT_EQ(grown.later_field, 0);
  grown.desc.channels = 4;
  Owned add(qkiln_add_destroy);
  grown.later_field = 1;
  EXPECT_TRUE(fails(qkiln_add_create(nullptr, &grown.desc, add.out()), "later release", QKILN_UNSUPPORTED));
  grown.later_field = 0;
  EXPECT_TRUE(ok(qkiln_add_create(nullptr, &grown.desc, add.out())));
}

TEST(CStructs, AreNeverTouchedBeyondTheirSize) {
  qkiln_add_desc desc{};
  desc.pixels = 99;
  Owned add(qkiln_add_destroy);
  EXPECT_TRUE(fails(qkiln_add_create(nullptr, &desc, add.out()), "desc.struct_size is 0"));
  qkiln_add_desc_init(&desc, offsetof(qkiln_add_desc, pixels));
  EXPECT_EQ(desc.pixels, 99);
  EXPECT_TRUE(fails(qkiln_add_create(nullptr, &desc, add.out()), "desc.struct_size is 16"));
}

// Programs that were compiled against this release depend on these.
static_assert(sizeof(qkiln_engine_options) == 48 && sizeof(qkiln_weights_desc) == 232 &&
              sizeof(qkiln_convolution_desc) == 160 && sizeof(qkiln_quantization_values) == 176 &&
              sizeof(qkiln_reorder_options) == 40 && sizeof(qkiln_reorder_values) == 80 &&
              sizeof(qkiln_pooling_desc) == 200 && sizeof(qkiln_pooling_values) == 24 && sizeof(qkiln_add_desc) == 56 &&
              sizeof(qkiln_add_values) == 40 && sizeof(qkiln_matrix_desc) == 64 && sizeof(qkiln_matmul_desc) == 88 &&
              sizeof(qkiln_dynamic_quantizer_desc) == 48);

TEST(CEngine, TakesItsOptions) {
  std::string log;
  auto options = initialized(qkiln_engine_options_init);
  options.max_isa = QKILN_ISA_PORTABLE;
  options.cache_bytes = 12345;
  options.log = [](void* context, const char* line) { *static_cast<std::string*>(context) += line; };
  options.log_context = &log;
  Owned engine(qkiln_engine_destroy);
  ASSERT_TRUE(ok(qkiln_engine_create(&options, engine.out())));

  qkiln_isa isa = QKILN_UNSET;
  qkiln_cache_stats stats{};
  EXPECT_TRUE(ok(qkiln_engine_isa(engine, &isa)) && isa == QKILN_ISA_PORTABLE);
  EXPECT_TRUE(ok(qkiln_engine_cache_stats(engine, &stats)) && stats.budget == 12345);
  EXPECT_TRUE(qkiln_engine_isa_available(engine, static_cast<qkiln_isa>(Engine::default_engine().isa())));
  EXPECT_EQ(qkiln_engine_cpu_name(engine), Engine::default_engine().cpu_name());
  EXPECT_EQ(qkiln_engine_isa_reason(nullptr), Engine::default_engine().isa_reason());

  auto desc = initialized(qkiln_add_desc_init);
  desc.channels = 4;
  Owned add(qkiln_add_destroy);
  ASSERT_TRUE(ok(qkiln_add_create(engine, &desc, add.out())));
  EXPECT_NE(log.find("portable"), std::string::npos) << log;

  options.cache_bytes = -2;
  EXPECT_TRUE(fails(qkiln_engine_create(&options, engine.out()), "options.cache_bytes is -2"));
}

TEST(CTiles, CoverTheGridOnAnyExecutorAndInParts) {
  using Visits = std::array<std::array<int, 7>, 5>;
  const qkiln_tile_grid grid{.rank = 2, .extents = {5, 7}, .tile_sizes = {2, 3}};
  const qkiln_tile_body visit = [](void* context, const qkiln_range* tile) {
    for (auto row = tile[0].begin; row < tile[0].end; ++row) {
      for (auto column = tile[1].begin; column < tile[1].end; ++column)
        ++static_cast<Visits*>(context)->at(row).at(column);
    }
  };
  Owned pool(qkiln_thread_pool_destroy);
  ASSERT_TRUE(ok(qkiln_thread_pool_create(3, pool.out())));
  EXPECT_EQ(qkiln_thread_pool_executor(pool)->concurrency, 3);
  int tasks = 0;
  auto own = counting_executor(4, tasks);

  Visits visits{};
  EXPECT_TRUE(ok(qkiln_tiles_run(&grid, visit, &visits, nullptr)));
  EXPECT_TRUE(ok(qkiln_tiles_run(&grid, visit, &visits, qkiln_thread_pool_executor(pool))));
  EXPECT_TRUE(ok(qkiln_tiles_run(&grid, visit, &visits, &own)));
  for (const int index : {0, 1}) EXPECT_TRUE(ok(qkiln_tiles_run_part(&grid, visit, &visits, {index, 2})));
  EXPECT_TRUE(fails(qkiln_tiles_run_part(&grid, visit, &visits, {2, 2}), "index 2"));
  own.concurrency = 0;
  EXPECT_TRUE(fails(qkiln_tiles_run(&grid, visit, &visits, &own), "executor.concurrency is 0"));
  for (const auto& row : visits) EXPECT_EQ(std::vector(row.begin(), row.end()), std::vector(7, 4));
  EXPECT_EQ(tasks, 4);

  qkiln_range share{};
  EXPECT_TRUE(ok(qkiln_share_of(10, {1, 3}, &share)) && share.begin == 4 && share.end == 7);
}

}  // namespace
}  // namespace qkiln::testing
