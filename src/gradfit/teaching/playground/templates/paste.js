// Reads two columns that were copied from a spreadsheet or typed: x, and then the target.

import { range } from "./algebra.js";

const MOST_CHARACTERS = 1_000_000;
const MISSING = /^(|n\/?a|#n\/a|nan|null)$/i;
const PLAIN = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// A column's numbers are all written in one of these ways. Each gives the pattern, the grouping mark and the point.
const NOTATIONS = [
  [/^[+-]?([1-9]\d{0,2}([, ]\d{3})+|\d*)(\.\d*)?(e[+-]?\d+)?$/i, /[, ]/g, "."],
  [/^[+-]?([1-9]\d{0,2}([. ]\d{3})+|\d*)(,\d*)?(e[+-]?\d+)?$/i, /[. ]/g, ","],
];

class Refusal extends Error {
  constructor(word, blanks = {}) {
    super(word);
    this.blanks = blanks;
  }
}

/** Gives `table`, in the form of the page's own tables, or else `error`: a key of the words, and its blanks. */
export function parseTable(text, config) {
  try {
    return { table: read(text, config) };
  } catch (error) {
    if (error instanceof Refusal) return { error: [error.message, error.blanks] };
    throw error;
  }
}

function read(text, config) {
  if (text.length > MOST_CHARACTERS) throw new Refusal("pasteTooLong", { most: MOST_CHARACTERS });
  const lines = cellsOf(text);
  const isName = (cell) => !MISSING.test(cell) && NOTATIONS.every((each) => Number.isNaN(numberIn(cell, each)));
  const header = lines.length && isName(lines[0].cells[0]) ? lines.shift().cells : ["x", "y"];
  const complete = lines.filter(({ cells }) => !cells.some((cell) => MISSING.test(cell)));
  if (complete.length < 2) throw new Refusal("pasteTooFew");

  const x = numberColumn(complete, 0);
  const words = [...new Set(complete.map(({ cells }) => cells[1]))].sort();
  const named = words.length === 2 && words.every(isName);
  const y = named ? complete.map(({ cells }) => words.indexOf(cells[1])) : numberColumn(complete, 1);
  const values = [...new Set(y)].sort((left, right) => left - right);
  const binary = ["0,1", "-1,1"].includes(String(values));

  // The golden ratio spreads the sample so that no period in the rows matches it.
  const order = range(x.length).sort((i, j) => ((i * 0.6180339887498949) % 1) - ((j * 0.6180339887498949) % 1));
  const rows = order.slice(0, config.mostRows).sort((i, j) => i - j);
  if (rows.every((row) => x[row] === x[rows[0]])) throw new Refusal("pasteConstant", { name: header[0] });
  return {
    target: header[1] || "y",
    names: [header[0]],
    columns: [rows.map((row) => x[row])],
    y: rows.map((row) => (binary ? values.indexOf(y[row]) : y[row])),
    labels: binary ? (named ? words : values.map(String)) : null,
    loss: Object.keys(config.losses).find((name) => config.losses[name].classifies === binary),
    chosen: [0],
    totalRows: x.length,
    totalColumns: 1,
    dropped: lines.length - complete.length,
    notes: [],
  };
}

/** Each line that isn't blank, with its number and its two cells. */
function cellsOf(text) {
  const separator = [/\t/, /[;；]/, /[,，]/].find((each) => each.test(text)) ?? / +/;
  const lines = [];
  for (const [index, line] of text.split(/\r\n|\r|\n/).entries()) {
    // Quotes hide a separator. Splitting at them leaves the quoted parts at the odd places.
    const parts = (separator.test(" ") ? line.replace(/\s/g, " ").trim() : line).split('"');
    const marked = parts.map((part, place) => (place % 2 ? part : part.split(separator).join("\n")));
    const cells = marked
      .join("")
      .split("\n")
      .map((cell) => cell.trim());
    if (!cells.some(Boolean)) continue;
    while (cells.length > 2 && !cells.at(-1)) cells.pop();
    if (cells.length !== 2) throw new Refusal("pasteColumns", { line: index + 1, count: cells.length });
    lines.push({ line: index + 1, cells });
  }
  return lines;
}

function numberIn(cell, [pattern, grouping, point]) {
  const text = cell.normalize("NFKC").replace("−", "-");
  const [, sign, digits, percent] = /^([+-]?)[$€£¥]? ?(.*?) ?(?:[$€£¥]|(%))?$/s.exec(text);
  const plain = digits.length < 100 && pattern.test(digits) && digits.replace(grouping, "").replace(point, ".");
  return plain && PLAIN.test(plain) ? Number(sign + plain) / (percent ? 100 : 1) : Number.NaN;
}

function numberColumn(lines, place) {
  const refusal = (word, row) =>
    new Refusal(word, { line: lines[row].line, cell: lines[row].cells[place].slice(0, 40) });
  const readings = NOTATIONS.map((notation) => lines.map(({ cells }) => numberIn(cells[place], notation)));
  const faults = readings.map((values) => values.findIndex(Number.isNaN));
  if (Math.min(...faults) >= 0) throw refusal("pasteNotNumber", Math.max(...faults));
  // 1,234 may be a thousand or about one. Another cell must show which.
  const ambiguous = lines.findIndex(({ cells }) => /[,，]/.test(cells[place]));
  if (Math.max(...faults) < 0 && ambiguous >= 0) throw refusal("pasteAmbiguous", ambiguous);
  const values = readings[faults.indexOf(-1)];
  const extreme = values.findIndex((value) => value && !(Math.abs(Math.log10(Math.abs(value))) < 50));
  if (extreme >= 0) throw refusal("pasteExtreme", extreme);
  return values;
}
