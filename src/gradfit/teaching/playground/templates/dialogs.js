// The two dialogs: text to copy, and data to paste.

import { parseTable } from "./paste.js";
import { pythonCall } from "./python.js";
import { byId, say, setText } from "./words.js";

export function enableDialogs(page) {
  const offer = (kind, text) => {
    setText("copy-title", say(`${kind}Title`));
    setText("copy-note", say(`${kind}Note`));
    setText("copy", say("copy"));
    byId("copy-text").value = text;
    byId("copy-dialog").showModal();
    byId("copy").focus();
  };
  byId("python").addEventListener("click", () => offer("python", pythonCall(page.scene)));
  byId("link").addEventListener("click", () => offer("link", page.address()));
  byId("copy").addEventListener("click", async () => {
    byId("copy-text").select();
    try {
      await navigator.clipboard.writeText(byId("copy-text").value);
      setText("copy", say("copied"));
    } catch {
      setText("copy", say("copyByHand")); // some browsers keep the clipboard from a frame or a file
    }
  });

  byId("paste").addEventListener("click", () => {
    setText("paste-error", "");
    byId("paste-dialog").showModal();
  });
  byId("paste-use").addEventListener("click", () => {
    const text = byId("paste-text").value;
    const { table, error } = parseTable(text, page.config);
    if (error) return setText("paste-error", say(...error));
    byId("paste-dialog").close();
    page.chooseData("pasted", { text, table });
  });
  for (const button of document.querySelectorAll("dialog .close")) {
    button.addEventListener("click", () => button.closest("dialog").close());
  }
}
