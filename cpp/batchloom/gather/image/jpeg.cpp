#include "batchloom/gather/image/jpeg.h"

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <memory>

// clang-format off: these need <cstdio> first, and in this order
#include <jpeglib.h>
#include <jerror.h>
#include <sys/stat.h>
// clang-format on

#include "batchloom/core/data_error.h"

#define BATCHLOOM_QUOTE_VALUE(name) BATCHLOOM_QUOTE(name)
#define BATCHLOOM_QUOTE(text) #text

namespace batchloom {
namespace {

// Chroma is interpolated from its neighbours, so a crop equals the full decode only away from the
// edges of what was decoded.
constexpr int64_t kMargin = 4;

struct Bytes {
  std::unique_ptr<unsigned char[]> data;
  size_t size = 0;
};

// Nothing, unless the file can be read and starts as a JPEG does.
Bytes read_jpeg_file(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) return {};
  if (std::fgetc(file.get()) != 0xFF || std::fgetc(file.get()) != 0xD8) return {};
  std::rewind(file.get());
  Bytes bytes{std::unique_ptr<unsigned char[]>(new unsigned char[status.st_size])};
  bytes.size = std::fread(bytes.data.get(), 1, status.st_size, file.get());
  return bytes;
}

class Decoder {
 public:
  explicit Decoder(const std::string& path) : path_(path) {
    info.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;  // the default ends the process
    errors_.emit_message = warn;
    info.client_data = this;
  }
  ~Decoder() { jpeg_destroy_decompress(&info); }

  // The library reports errors by a jump, so `calls` must create nothing that has a destructor.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(escape_) == 0) return calls();
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), message);
    throw FileError(path_, message);
  }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] static void fail(j_common_ptr common) {
    std::longjmp(static_cast<Decoder*>(common->client_data)->escape_, 1);
  }

  // These warnings mean that the library is making pixels up.
  static void warn(j_common_ptr common, int /*level*/) {
    const int code = common->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      fail(common);
    }
  }

  const std::string& path_;
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_;
};

// Decoding stops below the crop, so it would not notice a file that was cut short further on.
bool has_end_marker(const jpeg_source_mgr& rest) {
  for (size_t at = rest.bytes_in_buffer; at >= 2; --at) {
    if (rest.next_input_byte[at - 2] == 0xFF && rest.next_input_byte[at - 1] == JPEG_EOI)
      return true;
  }
  return false;
}

}  // namespace

const char* jpeg_library() { return "libjpeg-turbo " BATCHLOOM_QUOTE_VALUE(LIBJPEG_TURBO_VERSION); }

bool crop_jpeg(const std::string& path, const CropOptions& options, DecodeOptions decoding, Key key,
               std::byte* out) {
  const Bytes file = read_jpeg_file(path);
  if (file.size == 0) return false;
  Decoder decoder(path);
  jpeg_decompress_struct& info = decoder.info;
  decoder.run([&] {
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, file.data.get(), file.size);
    if (decoding.apply_exif) jpeg_save_markers(&info, JPEG_APP0 + 1, 1);
    jpeg_read_header(&info, TRUE);
  });
  const bool plain = info.num_components == 1 || info.num_components == 3;
  if (!plain || info.marker_list || !has_end_marker(*info.src)) return false;
  const int64_t height = info.image_height;
  const int64_t width = info.image_width;
  if (height * width > decoding.max_pixels) return false;  // for the general decoder to refuse

  const Crop crop(options, height, width, key);
  auto left = static_cast<JDIMENSION>(std::max<int64_t>(crop.columns.begin - kMargin, 0));
  auto columns = static_cast<JDIMENSION>(std::min(crop.columns.end + kMargin, width) - left);
  decoder.run([&] {
    info.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info);
    jpeg_crop_scanline(&info, &left, &columns);  // widens both to whole blocks
  });
  const int64_t stride = int64_t{columns} * 3;
  const std::unique_ptr<JSAMPLE[]> pixels(new JSAMPLE[crop.rows.size() * stride]);
  decoder.run([&] {
    if (crop.rows.begin > 0) jpeg_skip_scanlines(&info, static_cast<JDIMENSION>(crop.rows.begin));
    for (int64_t row = 0; row < crop.rows.size(); ++row) {
      JSAMPROW line = pixels.get() + row * stride;
      jpeg_read_scanlines(&info, &line, 1);
    }
  });
  write_crop(options, crop, {pixels.get() + (crop.columns.begin - left) * 3, stride, 3, 1}, out);
  return true;
}

}  // namespace batchloom
