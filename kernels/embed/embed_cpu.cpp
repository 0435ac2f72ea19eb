#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/embed/embed.h"
#include "kernels/linear/matrix_cpu.h"
#include "kernels/linear/packed_cpu.h"

namespace reprise::cpu {

void run(Cpu& cpu, const EmbedArgs& args) {
  const Section<StepRow>& rows = args.step.table->rows;
  cpu.for_each_row(rows.count, [&](int32_t row) {
    if (rows[row].embedding != nullptr)
      return widen(rows[row].embedding, std::span(args.y[row], args.y.width));
    const TokenId token = args.token_of(rows[row]);
    if (args.table.is_packed()) return read_packed_row(args.table, token, args.y[row]);
    const uint32_t* word = row_at(args.table, token);
    for (int32_t column = 0; column < args.y.width; column += 2, word += kPanelRows) {
      args.y[row][column] = std::bit_cast<float>(*word << 16);
      args.y[row][column + 1] = std::bit_cast<float>(*word & 0xFFFF0000);
    }
  });
}

}  // namespace reprise::cpu
