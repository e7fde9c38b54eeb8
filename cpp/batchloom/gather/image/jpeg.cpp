#include "batchloom/gather/image/jpeg.h"

#include <csetjmp>
#include <cstdio>
#include <string_view>

// clang-format off: these need <cstdio> first, and in this order
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "batchloom/gather/image/image_error.h"
#include "batchloom/gather/image/jpeg_scan.h"

#define BATCHLOOM_QUOTE_VALUE(name) BATCHLOOM_QUOTE(name)
#define BATCHLOOM_QUOTE(text) #text

namespace batchloom::image {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr size_t kFewestBytesToRead = 8 << 10;  // below which making our tables takes too long

// How `jpeg_entropy_decoder` begins, from libjpeg 6b to libjpeg-turbo 3.2. Its header, jpegint.h,
// is private, so a later version may differ.
struct EntropyDecoder {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};
constexpr std::string_view kLastKnownYear = "2026";  // of libjpeg-turbo 3.2

// A shared library may be newer than the headers that we were built with, and the only date or
// version of its own that it tells is in its copyright notice.
bool knows_entropy_decoder() {
  constexpr std::string_view kStart = "Copyright (C) 1991-";
  jpeg_error_mgr errors{};
  const std::string_view notice = jpeg_std_error(&errors)->jpeg_message_table[JMSG_COPYRIGHT];
  return notice.starts_with(kStart) && notice.substr(kStart.size(), 4) <= kLastKnownYear;
}

// A decompressor that has read a file's header, and a compressor for whoever creates it.
class Codec {
 public:
  jpeg_decompress_struct in{};
  jpeg_compress_struct out{};

  Codec() {
    in.err = out.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;  // the default ends the process
    errors_.emit_message = warn;
    in.client_data = out.client_data = this;
  }
  Codec(const Codec&) = delete;
  ~Codec() {
    jpeg_destroy_compress(&out);
    jpeg_destroy_decompress(&in);
  }

  void open(Bytes file, unsigned exif_bytes) {
    run([&] {
      jpeg_create_decompress(&in);
      jpeg_mem_src(&in, file.data(), file.size());
      jpeg_save_markers(&in, kExifMarker, exif_bytes);
      jpeg_read_header(&in, TRUE);
    });
  }

  // The library reports errors by a jump, so `calls` must create nothing that has a destructor.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(escape_) == 0) return calls();
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&in), message);
    throw ImageError(message);
  }

  // Has the library take its coefficients from `scan`. Call it once decompression has started.
  void read_with(ScanReader& scan) {
    if (scan.blocks_in_unit() != in.blocks_in_MCU) return;  // it has read another header than we
    scan_ = &scan;
    reinterpret_cast<EntropyDecoder*>(in.entropy)->decode_mcu = [](j_decompress_ptr info,
                                                                   JBLOCKROW* blocks) -> boolean {
      static_cast<Codec*>(info->client_data)->scan_->read_unit(blocks);
      return TRUE;
    };
  }

  // Once all scans have been read.
  bool has_every_bit() const {
    return !in.progressive_mode ||
           std::all_of(in.coef_bits, in.coef_bits + in.num_components, [](const auto& lacking) {
             return std::ranges::count(lacking, 0) == DCTSIZE2;
           });
  }

 private:
  [[noreturn]] static void fail(j_common_ptr common) {
    std::longjmp(static_cast<Codec*>(common->client_data)->escape_, 1);
  }

  // These warnings mean that the library is making pixels up.
  static void warn(j_common_ptr common, int /*level*/) {
    const int code = common->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      fail(common);
    }
  }

  jpeg_error_mgr errors_{};
  std::jmp_buf escape_;
  ScanReader* scan_ = nullptr;
};

// Decoding stops below the crop, so it would not notice a file that was cut short further on.
bool has_end_marker(const jpeg_source_mgr& rest) {
  for (size_t at = rest.bytes_in_buffer; at >= 2; --at) {
    if (rest.next_input_byte[at - 2] == 0xFF && rest.next_input_byte[at - 1] == JPEG_EOI)
      return true;
  }
  return false;
}

// As `decode_jpeg`. With a `scan`, the pixels count only if that stays sound.
std::optional<Image> decode_with(ScanReader* scan, Bytes file, Box box, int64_t channels,
                                 int64_t left_edge) {
  Codec codec;
  codec.open(file, 0);
  jpeg_decompress_struct& info = codec.in;
  auto left = static_cast<JDIMENSION>(std::max(box.left - kJpegMargin, left_edge));
  auto columns = static_cast<JDIMENSION>(
      std::min<int64_t>(box.columns().end + kJpegMargin, info.image_width) - left);
  codec.run([&] {
    info.out_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_start_decompress(&info);
    jpeg_crop_scanline(&info, &left, &columns);  // widens both to whole blocks
  });
  if (!codec.has_every_bit()) return {};
  if (scan) codec.read_with(*scan);
  Image image({box.height, columns}, channels);
  codec.run([&] {
    if (box.top > 0) jpeg_skip_scanlines(&info, static_cast<JDIMENSION>(box.top));
    for (int64_t row = 0; row < box.height && (!scan || scan->sound()); ++row) {
      JSAMPROW line = image.row(row);
      jpeg_read_scanlines(&info, &line, 1);
    }
  });
  image.narrow({0, box.left - left, box.height, box.width});
  return image;
}

}  // namespace

const char* jpeg_library() { return "libjpeg-turbo " BATCHLOOM_QUOTE_VALUE(LIBJPEG_TURBO_VERSION); }

std::optional<JpegHeader> read_jpeg_header(Bytes file) {
  if (!starts_as_jpeg(file)) return {};
  Codec codec;
  codec.open(file, 1);
  const jpeg_decompress_struct& info = codec.in;
  if ((info.num_components != 1 && info.num_components != 3) || !has_end_marker(*info.src))
    return {};
  return JpegHeader{
      {info.image_height, info.image_width}, info.num_components, info.marker_list != nullptr};
}

std::optional<Image> decode_jpeg(Bytes file, Box box, int64_t channels, int64_t left_edge) {
  if (box.empty()) return Image(box.size(), channels);
  const bool worth_it = file.size() >= kFewestBytesToRead && knows_entropy_decoder();
  if (const auto layout = worth_it ? parse_jpeg(file) : std::nullopt) {
    ScanReader scan(*layout);
    std::optional<Image> image = decode_with(&scan, file, box, channels, left_edge);
    if (scan.sound()) return image;
  }
  return decode_with(nullptr, file, box, channels, left_edge);  // which judges any damage
}

std::vector<uint8_t> as_baseline_jpeg(Bytes file) {
  Codec codec;
  codec.open(file, 0xFFFF);
  jvirt_barray_ptr* coefficients = nullptr;
  codec.run([&] { coefficients = jpeg_read_coefficients(&codec.in); });
  if (!codec.has_every_bit()) return {};

  // A result that outgrows this is of no use, so running out of room is simply an error.
  std::vector<uint8_t> result(2 * file.size());
  jpeg_destination_mgr destination{};
  destination.next_output_byte = result.data();
  destination.free_in_buffer = result.size();
  destination.init_destination = destination.term_destination = [](j_compress_ptr) {};
  destination.empty_output_buffer = [](j_compress_ptr info) -> boolean {
    ERREXIT(info, JERR_BUFFER_SIZE);
    return FALSE;
  };
  codec.run([&] {
    jpeg_create_compress(&codec.out);
    codec.out.dest = &destination;
    jpeg_copy_critical_parameters(&codec.in, &codec.out);
    codec.out.optimize_coding = TRUE;
    jpeg_write_coefficients(&codec.out, coefficients);
    for (jpeg_saved_marker_ptr marker = codec.in.marker_list; marker; marker = marker->next) {
      jpeg_write_marker(&codec.out, marker->marker, marker->data, marker->data_length);
    }
    jpeg_finish_compress(&codec.out);
  });
  result.resize(result.size() - destination.free_in_buffer);
  return result;
}

}  // namespace batchloom::image
