// Each epoch's order of rows, exactly as NumPy's default generator draws it, so that Python repeats a stochastic run.
// That is O'Neill's PCG64 (XSL-RR), feeding a Fisher-Yates shuffle by masked rejection.

const MULTIPLIER = 0x2360ed051fc65da44385df649fccf645n;

export class RowOrders {
  constructor(rows, { shuffle, state, inc }) {
    Object.assign(this, { rows, shuffle, state: BigInt(state), increment: BigInt(inc), spare: null, orders: [] });
  }

  epoch(index) {
    while (this.orders.length <= index) this.orders.push(this.permutation());
    return this.orders[index];
  }

  permutation() {
    const order = new Uint16Array(this.rows).map((_, row) => row);
    for (let last = this.shuffle ? this.rows - 1 : 0; last > 0; last--) {
      const mask = -1 >>> Math.clz32(last);
      let other = Infinity;
      while (other > last) other = this.next32() & mask;
      [order[last], order[other]] = [order[other], order[last]];
    }
    return order;
  }

  /** Each 64 bits are handed out in halves, the lower first. */
  next32() {
    const spare = this.spare;
    this.spare = null;
    if (spare !== null) return spare;
    this.state = BigInt.asUintN(128, this.state * MULTIPLIER + this.increment);
    const folded = BigInt.asUintN(64, (this.state >> 64n) ^ this.state);
    const rotation = this.state >> 122n;
    const bits = BigInt.asUintN(64, (folded >> rotation) | (folded << (64n - rotation)));
    this.spare = Number(bits >> 32n);
    return Number(BigInt.asUintN(32, bits));
  }
}
