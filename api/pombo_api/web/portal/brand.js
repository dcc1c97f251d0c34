// The company's name and colour, which the server writes into the page.

const meta = (name) => document.querySelector(`meta[name="${name}"]`).content;

export const name = meta("application-name");

/** WCAG's relative luminance of #rgb or #rrggbb. */
function luminance(color) {
  const digits = color.length === 4 ? color.replace(/\w/g, "$&$&") : color;
  const [red, green, blue] = digits.match(/\w\w/g).map((pair) => {
    const share = parseInt(pair, 16) / 255;
    return share <= 0.04045 ? share / 12.92 : ((share + 0.055) / 1.055) ** 2.4;
  });
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

// Here black and white text have the same contrast.
const MIDDLE_LUMINANCE = 0.179;

export function applyBrand() {
  const color = meta("theme-color");
  const { style } = document.documentElement;
  style.setProperty("--brand", color);
  style.setProperty("--on-brand", luminance(color) > MIDDLE_LUMINANCE ? "#000" : "#fff");
}
