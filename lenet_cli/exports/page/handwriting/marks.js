// The connected marks on a page, and their shapes. A shape is a picture's {width, height}.

// Some cells with ink. A cell is the {x, y} of a pixel, or of a square of pixels.
class Mark {
  #thickness = null;
  #outline = null;

  constructor(cells, mass) {
    this.cells = cells;
    this.mass = mass; // the sum of their ink
    const rows = cells.map((cell) => cell.y);
    const columns = cells.map((cell) => cell.x);
    this.top = minOf(rows);
    this.left = minOf(columns);
    this.bottom = maxOf(rows) + 1;
    this.right = maxOf(columns) + 1;
    this.height = this.bottom - this.top;
    this.width = this.right - this.left;
    this.size = Math.max(this.height, this.width);
    this.y = sumOf(rows) / cells.length;
    this.x = sumOf(columns) / cells.length;
  }

  // Joins some marks into one.
  static ofAll(marks) {
    const cells = [].concat(...marks.map((mark) => mark.cells));
    return new Mark(cells, massOf(marks));
  }

  // The height that it would have if it lay level. That of a sloping line is small.
  get thickness() {
    if (this.width < 1.5 * this.height) return this.height;
    this.#thickness ??= Math.min(this.height, this.#levelledHeight());
    return this.#thickness;
  }

  #levelledHeight() {
    const rows = this.cells.map((cell) => cell.y - this.y);
    const columns = this.cells.map((cell) => cell.x - this.x);
    const slope = dot(rows, columns) / dot(columns, columns);
    const levelled = rows.map((row, at) => row - slope * columns[at]);
    return maxOf(levelled) - minOf(levelled) + 1;
  }

  // The strokes in one of its rows, on average.
  get crossings() {
    const own = this.#inOwnBox(Uint8Array, () => 1);
    return runsOf(own).length / this.height;
  }

  // Returns the gaps between the two boxes, as {down, across}. An overlap is a negative gap.
  gaps(other) {
    const down = Math.max(this.top - other.bottom, other.top - this.bottom);
    const across = Math.max(this.left - other.right, other.left - this.right);
    return { down, across };
  }

  // Returns the width of the paper between the two marks, where they are nearest.
  distance(other) {
    const otherOutline = other.outline;
    let leastSquare = Infinity;
    for (const { x, y } of this.outline) {
      for (const cell of otherOutline) {
        const across = cell.x - x;
        const down = cell.y - y;
        leastSquare = Math.min(leastSquare, across * across + down * down);
      }
    }
    return Math.sqrt(leastSquare) - 1;
  }

  // Returns 1 in the middle of a picture of this shape, and nearly 0 along its sides.
  centrality({ width, height }) {
    const arch = (index, length) => Math.sin((Math.PI * (index + 0.5)) / length);
    const weights = this.cells.map(({ x, y }) => arch(y, height) * arch(x, width));
    return (sumOf(weights) / weights.length) ** 2;
  }

  // Returns its box of the picture, with no other mark's ink.
  cutFrom(ink) {
    return this.#inOwnBox(Float32Array, (x, y) => valueAt(ink, x, y));
  }

  #inOwnBox(Type, valueOfCell) {
    const own = zeros(Type, this.width, this.height);
    for (const { x, y } of this.cells) {
      own.values[(y - this.top) * this.width + x - this.left] = valueOfCell(x, y);
    }
    return own;
  }

  // Some of the ends of its horizontal runs.
  get outline() {
    if (this.#outline) return this.#outline;
    const { cells } = this;
    const goesOn = (at) => cells[at + 1].y === cells[at].y && cells[at + 1].x === cells[at].x + 1;
    const breaks = range(cells.length - 1).filter((at) => !goesOn(at));
    const ends = [0, ...breaks, ...breaks.map((at) => at + 1), cells.length - 1];
    const step = Math.ceil(ends.length / _OUTLINE);
    this.#outline = ends.filter((_, index) => index % step === 0).map((at) => cells[at]);
    return this.#outline;
  }
}

function massOf(marks) {
  return sumOf(marks.map((mark) => mark.mass));
}

// Returns so many of the marks, from the heaviest down.
function heaviest(marks, count) {
  return sortedBy(marks, (mark) => -mark.mass).slice(0, count);
}

// Returns the connected parts of `where` as marks.
function findMarks(ink, where) {
  return connectedParts(where).map((cells) => {
    const levels = cells.map(({ x, y }) => valueAt(ink, x, y));
    return new Mark(cells, sumOf(levels));
  });
}

// Returns the mark that is likeliest to be a digit: heavy, near the middle, and not flat.
function leadingMark(marks, shape) {
  return maxBy(marks, (mark) => {
    const uprightness = Math.min(1, (1.5 * mark.height) / mark.width);
    return mark.mass * mark.centrality(shape) * uprightness ** 2;
  });
}

// Returns the cells of each connected part. Each run of a row is linked to those that it touches above.
function connectedParts(mask) {
  const runs = runsOf(mask);
  const parents = range(runs.length);

  function root(index) {
    while (parents[index] !== index) {
      parents[index] = parents[parents[index]];
      index = parents[index];
    }
    return index;
  }

  const pitch = mask.width + 1;
  const flatStarts = runs.map(({ row, start }) => row * pitch + start);
  const flatStops = runs.map(({ row, stop }) => row * pitch + stop);
  let firstAbove = 0;
  for (let index = 0; index < runs.length; index++) {
    while (flatStops[firstAbove] < flatStarts[index] - pitch) firstAbove++;
    for (let other = firstAbove; flatStarts[other] <= flatStops[index] - pitch; other++) {
      parents[root(other)] = index;
    }
  }

  const cellsByRoot = runs.map(() => []);
  runs.forEach(({ row, start, stop }, index) => {
    const cells = cellsByRoot[root(index)];
    for (let x = start; x < stop; x++) cells.push({ x, y: row });
  });
  return cellsByRoot.filter((cells) => cells.length);
}
