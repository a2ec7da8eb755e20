// The page's words in the chosen language, and numbers as they are printed. Text never becomes markup.

let words = {};

export function useWords(chosen) {
  words = chosen;
}

/** Fills each {blank} in a phrase. */
export function say(key, blanks = {}) {
  const fill = (value) =>
    typeof value === "number" ? formatNumber(value, value && Math.abs(value) < 0.01 ? 3 : 5) : value;
  return words[key].replace(/\{(\w+)\}/g, (_, name) => fill(blanks[name]));
}

/** Those that aren't empty, as a paragraph. Chinese puts no space between sentences. */
export function paragraph(sentences) {
  return sentences.filter(Boolean).join(words.space);
}

export function hasWord(key) {
  return key in words;
}

export function formatNumber(value, digits = 4) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "?" : `${value < 0 ? "−" : ""}∞`;
  const size = Math.abs(value);
  const text =
    size && (size >= 10 ** Math.max(digits, 7) || size < 1e-4)
      ? Number(value.toPrecision(Math.max(digits - 1, 1))).toExponential()
      : String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
  return text.replace("e+", "e").replaceAll("-", "−");
}

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves the page alone if the text is the same, so that a screen reader doesn't repeat it. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function translatePage(language) {
  document.documentElement.lang = language === "zh" ? "zh-Hans" : language;
  document.title = `gradfit · ${say("title")}`;
  for (const each of document.querySelectorAll("[data-word]")) each.textContent = say(each.dataset.word);
  for (const each of document.querySelectorAll("[data-label]")) each.ariaLabel = say(each.dataset.label);
  for (const each of document.querySelectorAll("[data-hint]")) each.title = say(each.dataset.hint);
}
