#include "bindings/frame_decoder.h"

#include <cstring>

#include "batchloom/gather/copy/copy_rows.h"
#include "bindings/python/from_threads.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

// Python gets no view of the batch, since a traceback would keep it after the buffer has gone.
class PythonFrameDecoder final : public FrameDecoder {
 public:
  explicit PythonFrameDecoder(const py::object& decoder)
      : try_decode_(decoder.attr("try_decode")), decode_(decoder.attr("decode")) {}

  std::optional<int64_t> try_decode(int64_t row, Range frames, std::byte* out,
                                    int64_t stride) const override {
    std::optional<int64_t> found;
    with_python([&] {
      const py::object decoded = ask(try_decode_, row, frames);
      if (!decoded.is_none()) found = copy(decoded, frames.size(), out, stride);
    });
    return found;
  }

  int64_t decode(int64_t row, Range frames, std::byte* out, int64_t stride) const override {
    return copy(ask(decode_, row, frames), frames.size(), out, stride);
  }

 private:
  static py::object ask(const py::object& method, int64_t row, Range frames) {
    return call(method, py::int_(row), py::int_(frames.begin), py::int_(frames.end));
  }

  static int64_t copy(const py::array& decoded, int64_t most, std::byte* out, int64_t stride) {
    const int64_t count = std::min<int64_t>(decoded.shape(0), most);
    if (count == 0) return 0;
    const int64_t frame_bytes = decoded.nbytes() / decoded.shape(0);
    const auto* from = static_cast<const std::byte*>(decoded.data());
    const auto write = [&] {
      if (stride == frame_bytes) {
        std::memcpy(out, from, count * frame_bytes);
      } else {
        copy_spaced(from, frame_bytes, out, stride, count, frame_bytes);
      }
    };
    // Nobody else has the array.
    (count * frame_bytes < kQuickBytes) ? write() : without_gil(write);
    return count;
  }

  py::object try_decode_;
  py::object decode_;
};

}  // namespace

std::shared_ptr<const FrameDecoder> python_frame_decoder(const py::object& decoder) {
  close_python_to_threads_at_exit();
  return std::make_shared<PythonFrameDecoder>(decoder);
}

}  // namespace batchloom
