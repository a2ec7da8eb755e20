// The loss and its gradient in one read of X, with every sum in float64 and in a fixed order.
//
// The threads of a block form teams. A team takes ROWS rows at a time, and each member keeps its own COLUMNS columns
// of them in registers between the scores and the gradient. cuda.py defines Stored, the capitals and terms().

constexpr int TEAMS = THREADS / MEMBERS;
constexpr int RUN = TEAMS * ROWS;  // the rows that a block takes at a time
constexpr int PITCH = MEMBERS | 1;  // odd, which spreads the rows over the banks of shared memory

// The sum of one number from each thread, over the teams. It is left with the first team.
__device__ double over_teams(double own, double* shared, int team, int member) {
    __syncthreads();
    shared[team * MEMBERS + member] = own;
    for (int half = TEAMS / 2; half; half /= 2) {
        __syncthreads();
        if (team < half) shared[team * MEMBERS + member] += shared[(team + half) * MEMBERS + member];
    }
    return shared[team * MEMBERS + member];
}

// Each block leaves a row of sums: the gradient, then MEMBERS shares of the value, and as many of the slope.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_PROCESSOR) fused_pass(
    const Stored* __restrict__ X, long long rows, int width, long long row_step, long long column_step,
    const double* __restrict__ centres_and_coefs, double intercept, double constant,
    const double* __restrict__ y, const double* __restrict__ weights, const double* __restrict__ offset,
    double* __restrict__ sums
) {
    __shared__ double shares[RUN * PITCH], slopes[RUN];
    // Neighbouring threads read neighbouring values, whichever way X is stored.
    const int team = BY_COLUMN ? threadIdx.x % TEAMS : threadIdx.x / MEMBERS;
    const int member = BY_COLUMN ? threadIdx.x / TEAMS : threadIdx.x % MEMBERS;

    double centre[COLUMNS], coef[COLUMNS], gradient[COLUMNS], value_sum = 0, slope_sum = 0;
#pragma unroll
    for (int k = 0; k < COLUMNS; k++) {
        const int column = member + k * MEMBERS;
        centre[k] = column < width ? centres_and_coefs[column] : 0;
        coef[k] = column < width ? centres_and_coefs[width + column] : 0;
        gradient[k] = 0;
    }

    for (long long start = (long long)blockIdx.x * RUN; start < rows; start += (long long)gridDim.x * RUN) {
        Stored x[ROWS][COLUMNS];
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const long long row = start + team + r * TEAMS;
            const Stored* values = X + row * row_step + member * column_step;
#pragma unroll
            for (int k = 0; k < COLUMNS; k++)
                x[r][k] = row < rows && member + k * MEMBERS < width ? values[k * MEMBERS * column_step] : 0;
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            double share = 0;
#pragma unroll
            for (int k = 0; k < COLUMNS; k++) share += (x[r][k] - centre[k]) * coef[k];
            shares[(team + r * TEAMS) * PITCH + member] = share;
        }
        __syncthreads();

        for (int i = threadIdx.x; i < RUN; i += THREADS) {
            const long long row = start + i;
            const double weight = row >= rows ? 0 : weights ? weights[row] : 1;
            double value = 0, slope = 0, curvature;
            if (weight) {  // a row without weight may overflow
                const double target = y[row];
                double z = offset ? intercept + offset[row] : intercept;
#pragma unroll 32
                for (int m = 0; m < MEMBERS; m++) z += shares[i * PITCH + m];
                terms(z, target, constant, value, slope, curvature);
            }
            value_sum += weight * value;
            slope_sum += slopes[i] = weight * slope;
        }
        __syncthreads();

#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const double slope = slopes[team + r * TEAMS];
#pragma unroll
            for (int k = 0; k < COLUMNS; k++) gradient[k] += slope * (x[r][k] - centre[k]);
        }
    }

    sums += (long long)blockIdx.x * (width + 2 * MEMBERS);
#pragma unroll
    for (int k = 0; k < COLUMNS; k++) {
        const double total = over_teams(gradient[k], shares, team, member);
        if (!team && member + k * MEMBERS < width) sums[member + k * MEMBERS] = total;
    }
    value_sum = over_teams(value_sum, shares, team, member);
    slope_sum = over_teams(slope_sum, shares, team, member);
    if (!team) sums[width + member] = value_sum, sums[width + MEMBERS + member] = slope_sum;
}
