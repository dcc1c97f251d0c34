// Building elements and showing messages. A string always becomes a text node, never markup.

const TOAST_MS = 5000;
let toastTimer;

export const $ = (selector, root = document) => root.querySelector(selector);

/** Children that are null, undefined, false or empty are left out. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Leaves equal text alone, so that a selection survives and a screen reader does not repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** `tone` is good, warning, bad or plain. */
export function setBadge(node, text, tone) {
  setText(node, text);
  node.className = `badge ${tone}`;
  return node;
}

export const badge = (text, tone) => setBadge(element("span"), text, tone);

/** Shows a message in a notice, or hides the notice when there is none. */
export function notify(notice, message = "") {
  setText(notice, message);
  notice.hidden = !message;
}

/** Says for a moment that something has worked. */
export function toast(message) {
  $("#toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("#toast").replaceChildren(), TOAST_MS);
}

/** Shows a message under a panel's header until it is dismissed. `kind` is failure or caution. */
export function pinNotice(panel, message, kind) {
  const dismiss = element("button", { onclick: () => notice.remove() }, "Dismiss");
  const notice = element("p", { className: `notice ${kind}`, role: "alert" }, message, dismiss);
  $("header", panel).after(notice);
  notice.scrollIntoView({ block: "nearest" });
}

/** A button that runs one action at a time. A failure stays under its panel's header until it is dismissed. */
export function actionButton(label, action) {
  const button = element("button", { type: "button" }, label);
  button.onclick = async () => {
    if (button.ariaBusy) return;
    const panel = button.closest("section, dialog");
    $(".failure", panel)?.remove();
    button.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      pinNotice(panel, error.message, "failure");
    } finally {
      button.ariaBusy = null;
    }
  };
  return button;
}
