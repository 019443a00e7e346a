// Erasing the straight lines of a form: rules, the edges of a page, and the walls of boxes.
//
// `lines` is {across, upright}: the runs of each direction that are lines.

// Returns the ink without the lines of a form. Strokes that cross a line stay whole.
function withoutLines(ink, strength) {
  const marked = maskWhere(ink, (level) => level > _FAINTEST_LINE * strength);
  const across = StraightRuns.find(marked, { isUpright: false });
  const upright = StraightRuns.find(marked, { isUpright: true });

  // The writing can be measured only once the lines are gone. So all that might be lines go first.
  const leastHeight = Math.max(_SMALLEST_WRITING, longerSide(ink) / 40);
  const possible = _linesAmong(across, upright, leastHeight);
  if (!(possible.across.length || possible.upright.length)) return ink;
  const writing = _erased(ink, across, upright, possible);
  const isWriting = maskWhere(writing, (level) => level > _FAINTEST_WRITING * strength);
  const lead = leadingMark(findMarks(writing, isWriting), ink);
  if (!lead || lead.height < _SMALLEST_WRITING) return ink; // the lines are the character, as in a 7 or an E
  return _erased(ink, across, upright, _linesAmong(across, upright, lead.height));
}

// Chooses the runs that are no strokes of writing of this height.
function _linesAmong(across, upright, height) {
  const { shape } = across;
  const isAtRim = (x, y) => Math.min(x, y, shape.width - 1 - x, shape.height - 1 - y) < _RIM;
  const rim = planeOf(Uint8Array, shape.width, shape.height, isAtRim);
  const meetsRim = (run) => spanBetween(run, rim) > 0;

  function heldRuns({ runs }, holders, leastSpan) {
    const nearHolders = combined(Uint8Array, rim, dilate(holders, 1), Math.max);
    return runs.filter((run) => {
      const span = spanBetween(run, nearHolders);
      return span >= leastSpan * height && span > _HELD_SHARE * run.length;
    });
  }

  const isRule = (run) => run.length >= _RULE * height && meetsRim(run);
  const longAcross = across.runs.filter((run) => isRule(run) || run.length >= _FREE_LINE * height);
  const longUpright = upright.runs.filter(isRule); // one that stands free is a 1, however long it is
  let linesAcross = across.runs.filter((run) => run.length >= _TOP * height);
  let walls = [];
  for (let round = 0; round < _ROUNDS; round++) {
    walls = heldRuns(upright, across.maskOf(linesAcross), _WALL);
    const held = heldRuns(across, upright.maskOf([...walls, ...longUpright]), _TOP);
    const before = new Set(linesAcross);
    linesAcross = _either(across, longAcross, held);
    if (linesAcross.length === before.size && linesAcross.every((run) => before.has(run))) break;
  }

  // On ruled paper, a 1 may reach from one line to the next. A row of boxes has more walls than that.
  const isRuled = across.runs.some((run) => spanBetween(run, rim) === shape.width);
  if (isRuled && connectedParts(upright.maskOf(walls)).length < _FEWEST_WALLS) {
    walls = walls.filter(meetsRim);
  }
  return { across: linesAcross, upright: _either(upright, walls, longUpright) };
}

// Returns the runs that are in either list, in their own order.
function _either({ runs }, first, second) {
  const chosen = new Set([...first, ...second]);
  return runs.filter((run) => chosen.has(run));
}

// Erases the lines but for darker ink on them, and mends the strokes that they cut.
function _erased(ink, across, upright, lines) {
  if (!(lines.across.length || lines.upright.length)) return ink;
  const peaks = dilate(ink, 1);
  const acrossLevels = across.mediansOf(lines.across, peaks);
  const uprightLevels = upright.mediansOf(lines.upright, peaks);
  const ownLevels = combined(Uint8Array, acrossLevels, uprightLevels, Math.max);
  // The runs at a line's edges take its middle's level.
  const levels = combined(Uint8Array, ownLevels, dilate(ownLevels, 2), (own, near) => (own ? near : 0));
  const kept = combined(Uint8Array, ink, levels, (level, line) => (level > _DARKER * line ? level : 0));
  return mended(ink, kept, Math.floor(longerSide(ink) / 200) + 3);
}
