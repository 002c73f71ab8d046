// What algorithms.h needs besides Block, for the kernels that leave it to the compiler.

class Uint32x8 {
public:
    explicit Uint32x8(uint32_t each) { items_.fill(each); }
    explicit Uint32x8(const uint32_t* items) : items_(load<Items>(items)) {}

    Uint32x8 operator+(Uint32x8 other) const {
        for (size_t i = 0; i < items_.size(); ++i) other.items_[i] += items_[i];
        return other;
    }

    void store(uint32_t* out) const { std::memcpy(out, items_.data(), sizeof items_); }

private:
    using Items = std::array<uint32_t, 8>;
    Items items_{};
};

void append_utf8(const Text& text, Buffer<uint8_t>& out) { text.append_utf8(out); }

void make_keys(const PieceList& list, const QuickHash& given, unsigned shift, PieceKey* keys,
               uint32_t* offsets) {
    const PieceList pieces = list;  // so that they stay in registers
    const QuickHash hash = given;
    for (size_t i = 0; i < pieces.count; ++i) keys[i] = key_of(pieces[i].data(), pieces[i].size());
    for (size_t i = 0; i < pieces.count; ++i) offsets[i] = (hash(keys[i]) >> shift) * 64;
}
