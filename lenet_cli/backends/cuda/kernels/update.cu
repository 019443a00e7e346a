// Every optimizer of model/optimizer.py over the flat vectors.

// For clipping. It runs as THREADS blocks, so that each block of the update can finish the sum by itself.
KERNEL sum_squares(const float* gradient, unsigned count, float* squares) {
    float sum = 0;
    for (unsigned i = thread_index(); i < count; i += gridDim.x * THREADS) sum += gradient[i] * gradient[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

// One thread copies the step's row of the (steps, 4) coefficients for the update, and moves the cursor on.
KERNEL advance(const float* coefficients, float* row, int* cursor) {
    if (thread_index() != 0) return;
    for (unsigned i = 0; i < 4; i++) row[i] = coefficients[4 * *cursor + i];
    *cursor += 1;
}

enum Rule { SGD, ADAM, ADAMW };

// A thread for each value. Adam has both moments, SGD with momentum only the first.
// A row of treatments is a multiplier of the rate, and a weight decay. kinds gives each value's row.
KERNEL update(const float* __restrict__ gradient, const float* squares,
              const unsigned char* __restrict__ kinds, const float* __restrict__ treatments,
              const float* __restrict__ row, unsigned count, float clip_norm, float clip_epsilon,
              float momentum, float first_share, float second_share, float adam_epsilon, unsigned rule,
              unsigned nesterov, float* __restrict__ values, float* __restrict__ first,
              float* __restrict__ second, float* __restrict__ average) {
    float step_rate = row[0], first_correction = row[1], second_correction = row[2], newest_share = row[3];
    float shrink = 1;
    if (squares) shrink = clip_norm / (sqrtf(block_sum(squares[threadIdx.x])) + clip_epsilon);
    if (shrink > 1) shrink = 1;
    unsigned i = thread_index();
    if (i >= count) return;

    const float* treatment = treatments + (kinds ? 2 * kinds[i] : 0);
    float rate = step_rate * treatment[0], decay = treatment[1];
    float value = values[i], grad = gradient[i] * shrink;
    if (rule == ADAMW) value *= 1 - rate * decay;
    else grad += decay * value;
    if (rule != SGD) {
        float mean = first[i] += first_share * (grad - first[i]);
        float square = second[i] += second_share * (grad * grad - second[i]);
        grad = mean * first_correction / (sqrtf(square) * second_correction + adam_epsilon);
    } else if (first) {
        float velocity = first[i] = momentum * first[i] + grad;
        grad = nesterov ? grad + momentum * velocity : velocity;
    }
    values[i] = value -= rate * grad;
    if (average) average[i] += newest_share * (value - average[i]);
}
