// Dropout, forward and backward alike: the mask is drawn again instead of stored. A thread for each value.

// As in model/randomness.py.
__device__ unsigned draw(unsigned key, unsigned counter) {
    unsigned word = key + counter * 0x9E3779B9u;
    word = (word ^ (word >> 16)) * 0x85EBCA6Bu;
    word = (word ^ (word >> 13)) * 0xC2B2AE35u;
    return word ^ (word >> 16);
}

KERNEL dropout(const float* x, const unsigned* keys, const int* cursor, unsigned position, unsigned threshold,
               float gain, unsigned batch, unsigned size, float* y) {
    unsigned i = thread_index();
    if (i >= batch * size) return;
    unsigned key = draw(keys[*cursor * batch + i / size], position);
    y[i] = x[i] * (draw(key, i % size) >= threshold ? gain : 0);
}
