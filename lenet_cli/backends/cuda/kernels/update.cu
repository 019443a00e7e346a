// Every optimizer of model/optimizer.py over the flat vectors. Threads stride over the values.

// For clipping. It runs as THREADS blocks, so that each block of the update can finish the sum by itself.
KERNEL sum_squares(const float* gradient, unsigned count, float* squares) {
    float sum = 0;
    for (unsigned i = thread_index(); i < count; i += gridDim.x * THREADS) sum += gradient[i] * gradient[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

enum Rule { SGD, ADAM, ADAMW };

// Adam has both moments, SGD with momentum only the first. coefficients is (steps, 4).
// A row of treatments is a multiplier of the rate, and a weight decay. kinds gives each value's row.
KERNEL update(const float* gradient, const float* squares, const unsigned char* kinds,
              const float* treatments, const float* coefficients, unsigned count, float clip_norm,
              float clip_epsilon, float momentum, float first_share, float second_share, float adam_epsilon,
              unsigned rule, unsigned nesterov, float* values, float* first, float* second, float* average,
              int* cursor, unsigned* blocks_done) {
    const float* row = coefficients + 4 * *cursor;
    float step_rate = row[0], first_correction = row[1], second_correction = row[2], newest_share = row[3];
    float shrink = 1;
    if (squares) shrink = clip_norm / (sqrtf(block_sum(squares[threadIdx.x])) + clip_epsilon);
    if (shrink > 1) shrink = 1;

    for (unsigned i = thread_index(); i < count; i += gridDim.x * THREADS) {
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

    // Only the last block to finish knows that all have read the cursor. Its atomicInc wraps to zero.
    __syncthreads();
    if (threadIdx.x != 0) return;
    __threadfence();  // an atomic alone orders nothing
    if (atomicInc(blocks_done, gridDim.x - 1) == gridDim.x - 1) {
        __threadfence();
        *cursor += 1;
    }
}
