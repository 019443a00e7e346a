// Each image's loss and its gradient, as in model/loss.py, from the (batch, classes) log-probabilities.
// A thread for each image. losses and mistakes are (steps, batch).

KERNEL measure_loss(const float* logarithms, const int* labels, const int* indices, const int* cursor,
                    unsigned batch, unsigned classes, unsigned mse, float smoothing, float global_batch,
                    float* losses, float* mistakes, float* d_scores) {
    unsigned image = thread_index();
    if (image >= batch) return;
    unsigned entry = *cursor * batch + image, label = labels[indices[entry]];
    logarithms += image * classes;
    d_scores += image * classes;
    float share = smoothing / classes, loss = 0, expected_miss = 0;
    unsigned answer = 0;
    for (unsigned c = 0; c < classes; c++) {
        if (logarithms[c] > logarithms[answer]) answer = c;
        float target = c == label ? 1 - smoothing + share : share;
        float probability = expf(logarithms[c]), miss = probability - target;
        loss += mse ? miss * miss : -target * logarithms[c];
        expected_miss += miss * probability;
    }
    losses[entry] = loss;
    mistakes[entry] = answer != label;
    for (unsigned c = 0; c < classes; c++) {
        float target = c == label ? 1 - smoothing + share : share;
        float probability = expf(logarithms[c]), miss = probability - target;
        d_scores[c] = (mse ? 2 * probability * (miss - expected_miss) : miss) / global_batch;
    }
}
