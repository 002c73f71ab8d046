// libFuzzer's entry point. The build defines PROPERTY as one of the checks in properties.h.
#include "properties.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    tokmill::PROPERTY({data, size});
    return 0;
}
