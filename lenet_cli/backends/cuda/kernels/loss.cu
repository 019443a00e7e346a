// Each image's loss and its gradient, as in model/loss.py, from the (batch, classes) scores.
// A block for each image. losses and mistakes are (steps, batch).

KERNEL measure_loss(const float* scores, const int* labels, const int* indices, const int* cursor,
                    unsigned batch, unsigned classes, unsigned mse, float smoothing, float global_batch,
                    float* losses, float* mistakes, float* d_scores) {
    unsigned entry = *cursor * batch + blockIdx.x, label = labels[indices[entry]];
    scores += blockIdx.x * classes;
    d_scores += blockIdx.x * classes;

    float highest = scores[0], total = 0;
    for (unsigned c = threadIdx.x; c < classes; c += THREADS) highest = fmaxf(highest, scores[c]);
    highest = reduce_block(MAXIMUM, highest);
    for (unsigned c = threadIdx.x; c < classes; c += THREADS) total += expf(scores[c] - highest);
    float log_total = logf(block_sum(total));

    float share = smoothing / classes, loss = 0, expected_miss = 0, rivals = 0;
    for (unsigned c = threadIdx.x; c < classes; c += THREADS) {
        float logarithm = scores[c] - highest - log_total, probability = expf(logarithm);
        float target = c == label ? 1 - smoothing + share : share, miss = probability - target;
        loss += mse ? miss * miss : -target * logarithm;
        expected_miss += miss * probability;
        // Of equal scores, the first is the answer.
        rivals += c < label ? scores[c] >= scores[label] : scores[c] > scores[label];
        d_scores[c] = miss / global_batch;
    }
    loss = block_sum(loss);
    rivals = block_sum(rivals);
    if (threadIdx.x == 0) {
        losses[entry] = loss;
        mistakes[entry] = rivals > 0;
    }
    if (!mse) return;
    expected_miss = block_sum(expected_miss);
    for (unsigned c = threadIdx.x; c < classes; c += THREADS) {
        float probability = expf(scores[c] - highest - log_total);
        d_scores[c] = 2 * probability * (d_scores[c] - expected_miss / global_batch);
    }
}
