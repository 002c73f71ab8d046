// TOKMILL_KEEP_LOOP goes before a short loop of fixed length that is to become vector instructions.
// GCC would unroll it whole, and then fail to vectorise it.
#pragma once

#if defined(__GNUC__) && !defined(__clang__)
#define TOKMILL_KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define TOKMILL_KEEP_LOOP
#endif
