#pragma once

#include "tools/run/chat.h"

namespace reprise {

/// Takes messages and commands from the terminal until its user leaves.
void chat_in_terminal(Chat& chat, bool reads_images);

}  // namespace reprise
