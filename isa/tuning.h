#pragma once

// The numbers that decide speed and never results. A backend's row gives those that differ from the defaults here.

#include "base/arithmetic.h"

namespace qkiln::isa {

/// What the cost model charges, in cycles. Only the ratios choose a kernel; the engine also compares totals with the
/// time that waking a thread takes.
struct Cycles {
  /// One dot step on a vector, in a loop that does nothing else.
  double word_step = 0;
  double byte_step = 0;
  double signed_byte_step = 0;
  double doubled_byte_step = 0;  ///< For each of the two.
  /// Loading a vector, perhaps shuffling it, and storing it.
  double move = 1.2;
  /// One shuffle or logical operation, beside other work.
  double shuffle = 0.3;
  /// The output stage, for a vector of sums.
  double output = 2.5;
  /// Calling a generated function from a driver, with the first and last iterations of its loops.
  double call = 40;
  /// A byte that arrives from beyond L2, as weights do in a network.
  double cold_byte = 0.08;
};

struct ProductTuning {
  /// Each pixel of a tile is a stream of loads, and prefetchers follow only so many.
  int most_tile_pixels = 16;
  /// A tile of fewer pixels would use weights faster than L2 delivers them.
  int least_tile_pixels = 4;
  /// A fused dot product waits for its sum, so it takes this many to keep the core busy.
  int busy_sums = 8;
  /// Wider panels leave too few registers for pixels.
  int most_panel_vectors = 4;
  /// What a load costs beside a dot step while the two still overlap.
  double hidden_load_share = 0.25;
  /// A panel of listed steps is at least one vector and this many channels. Wider ones have more unsafe pairs.
  int listed_channels = 8;
  /// Where those are rare, a panel takes two vectors, up to this many channels, and so half as many broadcasts.
  int wide_listed_channels = 16;
  /// What that saves each listed step.
  double shared_broadcast_cycles = 0.05;
  /// How rare they must be, as listed steps over the number that safe weights take: for a wide panel to be tried, and
  /// for most of its steps to be doubled too.
  double most_steps_to_widen = 1.12;
  double most_steps_to_double_wide = 1.05;
  /// A loop over fewer dot steps than this spends a noticeable time on its own branch, and is unrolled once.
  int least_loop_steps = 16;
  /// What the last, low tile of a pass wastes, in pixels. Listed steps have more to pay for each tile.
  double last_tile_waste = 0.7;
  double listed_last_tile_waste = 2.5;
  double wide_listed_last_tile_waste = 1.8;
  /// Up to so many pixels take a single pass over the weights. Each height adds to the code.
  int most_exact_pixels = 7;
  /// How far ahead weights are fetched, which the hardware does not do across pages. A low tile uses them up as fast as
  /// memory delivers, and a high one loses nothing by the distance.
  int prefetch_bytes = 8192;
};

struct DenseTuning {
  /// The share of L1 that weights may take, leaving the rest to pixels.
  double l1_share = 0.5;
  /// The share of L2 for a box's pixels, and for the listed panels that stream past them.
  double l2_share = 0.5;
  /// The share of L2 for regular panels that do not fit L1, and so for the first pass, which nothing fetches ahead.
  double regular_l2_share = 0.08;
  /// Each box reads all the weights, so it has at least this many tiles if they fit in L2.
  int least_box_tiles = 8;
  /// With fused products, a box of fewer pixels wastes so many vectors' time at each step.
  Index least_roomy_pixels = 128;
  double cramped_box_steps = 20;
  /// More tiles in a box gain nothing, and take scratch.
  int most_box_tiles = 64;
  /// Images of fewer tiles share a box, which matters more than sharing staged rows.
  int small_image_tiles = 4;
  /// Deeper windows spend too little of their time on staging to gain from a strip.
  Index most_strip_depth = 2048;
  /// Listed steps gain even then, if their sheets would copy each pixel so many times.
  double least_deep_overlap = 3.5;
  /// A strip's rows have room for a tile of runs, so longer ones would take too much scratch.
  Index most_deep_run_bytes = 4096;
  /// More rows of outputs share few further rows of a strip, and take scratch.
  int most_strip_rows = 16;
  /// Small groups copy so many bytes of each pixel together. More gain nothing, and push their strips out of L1.
  Index bundle_bytes = 32;
  /// What a group pays, beyond its vectors, to fetch its part of a pixel from L2.
  double group_fetch_moves = 5;
  double fast_fetch_moves = 3;  ///< From a fast L2 into a strip, beside listed steps.
  /// Starting the product and the copies for a row of outputs takes as long as so many calls.
  double strip_row_calls = 2;
  /// Likewise padding and filling the strip of a strand or a group, which may have very few rows.
  double strand_calls = 5;
};

struct CroppedTuning {
  /// With a smaller share of the taps in the padding it cannot win, and its weights are not even sampled.
  double least_padding = 0.08;
  /// In moves: staging a vector of a listed pixel, and adding a vector of sums to those in memory.
  double gather_moves = 2.4;
  double accumulate_moves = 1.4;
  /// The share of the staging that a tap saves if it reads the sheet of another, which has often left L1 by then.
  double saved_by_sharing = 0.7;
  /// What starting a tap takes: for each group in calls, and for each panel in cycles.
  double start_calls = 2.5;
  double start_panel_cycles = 9;
  /// The pixels that a tap's low tile of listed steps wastes, if a panel is one vector. Wider ones waste less.
  double listed_waste = 0.9;
  /// The share of L2 for a box's sheet and sums, and as much for the panels that pass over them.
  double l2_share = 0.3;
  /// More pixels in a box gain nothing, and take scratch.
  Index most_box_pixels = 256;
  /// Each block stages the source again, and larger ones leave room for too few pixels.
  Index most_block_channels = 512;
};

struct DirectTuning {
  /// Each pixel of a tile takes a scalar register for its address.
  int most_tile_pixels = 8;
  /// A tile with fewer than `busy_sums` splits each into up to so many.
  int most_partial_sums = 4;
  /// The share of L2 for a box's source, while the panels pass over it.
  double l2_share = 0.4;
  /// Each box reads all the weights. More pixels than the most gain nothing, and take scratch.
  Index least_box_pixels = 48;
  Index most_box_pixels = 512;
  /// In cycles: a load beside fused dot steps, and a byte of weights from L2.
  double load_cycles = 0.4;
  double streamed_byte_cycles = 0.035;
  /// In cycles: passing a vector through the frame, starting a tile, and listing a pixel.
  double staging_cycles = 5;
  double tile_cycles = 12;
  double list_cycles = 4;
  /// Starting the tiles of a region takes as long as so many calls.
  double start_calls = 2.5;
  /// In cycles, for long steps: widening a pixel's source for one, and adding up its sums after the last.
  double widening_cycles = 0.35;
  double adding_up_cycles = 5;
  /// The share of the dot steps that they must save, if the channels take several vectors.
  double least_steps_saved = 0.15;
};

struct DepthwiseTuning {
  /// A band of picked cells has a vector for each so many registers, which leaves room for enough pixels.
  int registers_per_vector = 8;
  /// A tail of three vectors grows to a whole band, which needs no permutes, if a row of the filter has up to so many
  /// taps.
  int most_taps_for_fourth_vector = 0;
  /// Wider tiles share few more cells, and rows of real images seldom fill them.
  int most_tile_pixels = 8;
  /// A band of one vector of broadcast cells needs more, to have as many sums under way.
  int most_narrow_tile_pixels = 14;
  /// With fewer sums, fused dot steps on such cells wait for each other. It counts on some overlap with the next tile.
  int busy_sums = 7;
  /// Narrower tiles make each cell too often.
  int least_tile_pixels = 3;
  /// Repeated cells of so many channel steps have weights enough to gain by a narrower one all the same.
  int deep_channel_steps = 8;
  /// Strands of so many outputs share enough cells to repay their calls, even under a filter of one long row.
  int ample_strand = 4;
  /// A filter with up to so many taps shares too few cells to repay strands that crowd the caches.
  int most_taps_without_strands = 4;
  /// A loop's turn has up to so many dot steps for each sum, so that the code stays in the cache of decoded
  /// instructions.
  int most_unrolled_steps = 16;
  /// Likewise for all the sums of a rolling loop together, whose ends are written out.
  int most_rolled_steps = 112;
  /// Longer lines save under 3% of their products by leaving out the columns in the padding.
  int most_outputs_per_padded_column = 10;
  /// The dot steps that are written out for that, in each vector of a band. So many take a millisecond to generate.
  int most_unpadded_steps = 1200;
  /// What a pass pays to store a vector of sums, and to load it again.
  double parking_cycles = 0.3;
  /// And for each pixel that it finds only in L2.
  double reload_cycles = 0.5;
  /// Where loads limit a tile of groups, it keeps the cells of so many columns, which then share each load of weights.
  int batch_columns = 1;
  /// What a dot step pays for a load of weights that it shares with no other. For depthwise filters, it only tells the
  /// ways of rolling apart.
  double weight_load_cycles = 0;
  /// The columns that a tile keeps where cells are broadcast, and take one register each.
  int broadcast_columns = 6;
  /// What finding a cell in a list costs each vector of sums.
  double listed_cell_cycles = 0.3;
  /// With a smaller share of the taps inside the image, cells of bytes hold mostly padding. Words are then faster where
  /// registers are few.
  double least_inside_for_bytes = 0;
  /// The share of the dot steps that must be saved for lines to follow each other through the depth.
  double least_saved_by_swapping = 0.01;
  /// Such lines lie far apart, as do an upright one's pixels. A larger source comes from memory in too many streams.
  Index most_crossed_bytes = 8 << 20;
  /// The share of L2 for the source of an upright line. Its destination takes as much, and pages fill the sets
  /// unevenly.
  double stripe_l2_share = 0.25;
  /// Where rows lie whole pages apart, a filter of up to so many taps along the line gains by a stripe that fits L1.
  int most_taps_for_low_stripes = 4;
  /// What each output pays where the pixels of a line evict each other. Slow products hide it.
  double crowded_channel_cycles = 0;
  /// Each further load that a pixel of a narrow band needs, where there are no masks.
  double piece_cycles = 4;
  /// Writing an entry of the table.
  double entry_moves = 1;
  /// Starting a sweep of a tile.
  double sweep_cycles = 3;
  /// The cycles that rolling saves a vector of a single row, whose few products would not hide the loads from a table.
  double single_row_saving = 0;
  /// The share of L1 for the source of one band of a line. The next band may need the same cache lines.
  double l1_share = 0.5;
  /// Likewise for a rolling loop, which has no table beside it, and pays more for each cut through a line.
  double rolling_l1_share = 1;
  /// Lines that take more of that have partly gone by the next pass. It is under 1.
  double safe_l1_share = 0.75;
  /// Longer stretches save little more, and each band passes over all their pages.
  Index most_rolled_columns = 256;
  /// A source and a destination of up to so many bytes together stay in L3, from where they arrive in time unasked.
  /// That counts where products are so fast that prefetches would hold up the other loads.
  Index near_bytes = 0;
  /// Lines look further ahead only beyond so many bytes. That costs them over a tenth, which only memory repays.
  Index far_bytes = Index{24} << 20;
  /// The lines of a box share its table. More of them save little, and leave threads too few boxes.
  int most_box_lines = 8;
  /// A filter of width 1 takes neighbouring pixels as one, up to about so many channels.
  Index abreast_channels = 256;
  /// Shorter upright lines lose more at their ends than they gain by sharing cells.
  Index least_upright_rows = 8;
};

struct WinogradTuning {
  /// The share of L1 for one position's weights, while the patches pass by.
  double l1_share = 0.5;
  /// Weights within this share of L2 stay there from box to box.
  double l2_share = 0.5;
  /// Small boxes keep their transforms near the core. Each reads all the weights, so it is larger if they do not stay.
  int box_patches = 14;
  int streamed_box_patches = 28;
  /// What fetching them for a further box costs, over the first time. They are nearer, and products hide most of it.
  double refetch_share = 0.4;
  /// With up to so many bytes of weights at each position, the product's own prefetch reaches the next in time.
  Index near_position_bytes = 8192;
  /// Cycles that the driver takes to find the address of one of a patch's pixels.
  double locate_cycles = 2;
  /// What transforming a vector at one position costs, in moves.
  double transform_moves = 2.2;
  /// Fewer dot steps than these do not hide the start of a tile, and storing its sums.
  int least_group_steps = 7;
  /// Transformed weights are up to eight times as large. Beyond the first bytes that they add, each must save the time
  /// of so many products, which keeps large filters on small images from doubling a network's memory.
  Index free_added_bytes = Index{768} * 1024;
  double products_per_added_byte = 10;
};

struct LookaheadTuning {
  /// A stream also fetches the bytes between those that a kernel uses, which takes bandwidth from other cores.
  double least_used_share = 0.6;
  /// A turn may end in a small box, which reads all the weights again. So it takes this many times their bytes.
  double turn_over_weights = 4;
};

struct PoolingTuning {
  /// More sums would leave an average too few registers to divide them.
  Index most_tile_pixels = 8;
  /// A tile's row of taps is written out.
  Index most_tile_columns = 40;
  /// The stretches of a long row must have room for a tile.
  Index most_folded_pixels = 64;
  /// With up to so many, a pixel spends much of its time on its loops.
  int few_vectors = 2;
  /// How far ahead a large source is fetched. Nearer lines would arrive too late, and further ones leave the caches.
  Index least_ahead_bytes = 4096;
  Index most_ahead_bytes = 65536;
};

struct ElementwiseTuning {
  /// Elements in a row: enough to hide its start and end, and few enough to share out evenly.
  Index least_row = 256;
  Index longest_row = 4096;
  /// Limiting the results of fewer pixels costs less than finding from their values that none can overflow.
  Index least_pixels_to_scan = 16;
};

struct ReorderTuning {
  /// Enough elements to hide a call, and few enough to share out evenly.
  Index box_elements = Index{16} * 1024;
  /// Loops that hold fewer between them run inside a plane, where they need no calls.
  Index call_elements = 4096;
  /// With fewer, calls would cost more than a smaller box saves.
  Index least_box_elements = 1024;
  /// A transpose takes this many bytes of each line of its transposed side in a box: runs that prefetchers notice.
  Index transposed_run_bytes = 512;
  /// If that is the source, it writes at least this many of each row. A box of some pixels reads as many of each.
  Index least_row_bytes = 256;
  /// Runs that lie so far apart are each a stream of their own. The hardware cannot keep up with those on both sides.
  Index scattered_pitch = 1024;
  /// In large tensors, each tile fetches a later one's lines: so far along each scattered run, or so far in a stream of
  /// close ones.
  Index run_ahead_bytes = 256;
  Index stream_ahead_bytes = 8192;
  Index most_fetched_column_bytes = 32;  ///< Of close ones.
  Index least_fetched_step_bytes = 16;   ///< Of blocks.
  /// For the side of a box whose lines are used in parts. It shares L2 with a source that may be four times as large.
  double l1_share = 0.5;
  double l2_share = 0.25;
  double tall_l1_share = 0.75;  ///< With tiles of several segments, which use those lines up sooner.
  /// For transposes of floats. From L2, short loops run at half a copy's speed on a Zen 5, and unrolling alone helps.
  /// The likely cause is a prefetcher that follows each instruction's stride.
  Index tile_rows_in_l2 = 64;
};

struct Tuning {
  Cycles cycles{};
  /// Lines that map to one set of L1. More pixels than this, at a pitch whose `crowding_of` is `crowded_pitch` or more,
  /// evict each other.
  int l1_ways = 8;
  Index crowded_pitch = 1024;
  /// Tensors of up to so many bytes stay in L3, where fetching them ahead would only hold up the loads. Larger ones
  /// come from memory, and the hardware does not follow their jumps in time.
  Index near_bytes = Index{8} << 20;
  /// The share of L2 for the source of a bunch of images, while its regions pass over it.
  double bunch_l2_share = 0.4;

  ProductTuning product{};
  DenseTuning dense{};
  CroppedTuning cropped{};
  DirectTuning direct{};
  DepthwiseTuning depthwise{};
  WinogradTuning winograd{};
  LookaheadTuning lookahead{};
  PoolingTuning pooling{};
  ElementwiseTuning elementwise{};
  ReorderTuning reorder{};
};

}  // namespace qkiln::isa
