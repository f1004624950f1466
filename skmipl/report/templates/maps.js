// Evidence is drawn here from numbers, on one colour scale for the whole report.
const FOR = [[0, 150, 136], [60, 200, 70], [255, 235, 0]], AGAINST = [[90, 110, 200], [40, 60, 160], [10, 20, 90]];
const MAP_SIDE = 1000;

function colourOf(value) {
  const strength = Math.min(Math.abs(value) / report.limit, 1), stops = value < 0 ? AGAINST : FOR;
  const step = Math.min(Math.floor(2 * strength), 1), rest = 2 * strength - step;
  const colour = stops[step].map((from, i) => Math.round(from + rest * (stops[step + 1][i] - from)));
  return `rgba(${colour}, ${Math.min(1, 1.2 * strength ** 0.7)})`; // weak evidence leaves the tissue visible
}

const decode = (text, Type) => new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const jpeg = (text) => `data:image/jpeg;base64,${text}`;

// Edges are in 65,535ths of the height and the width, and values in 127ths of the bag's peak.
function paint(canvas, found, values, colour) {
  const [height, width] = found.shape, zoom = MAP_SIDE / Math.max(height, width);
  Object.assign(canvas, { width: Math.ceil(width * zoom), height: Math.ceil(height * zoom) });
  const edges = decode(found.edges, Uint16Array), pen = canvas.getContext("2d");
  const at = (i) => Math.round((edges[i] * (i % 2 ? canvas.width : canvas.height)) / 65535);
  const weakestFirst = Array.from(values.keys()).sort((a, b) => Math.abs(values[a]) - Math.abs(values[b]));
  let last;
  for (const i of weakestFirst) {
    const [top, left, bottom, right] = [0, 1, 2, 3].map((side) => at(4 * i + side));
    const box = [left, top, Math.max(right - left, 1), Math.max(bottom - top, 1)];
    if (values[i] !== last) pen.fillStyle = colour((last = values[i]));
    pen.clearRect(...box);
    pen.fillRect(...box);
  }
  return canvas;
}

function placeOn(element, [top, left, bottom, right], [height, width]) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  Object.assign(element.style, { top: share(top, height), left: share(left, width), height: share(bottom - top, height), width: share(right - left, width) });
  return element;
}

function scaleBar({ mpp, shape }) {
  const whole = mpp * shape[1], power = 10 ** Math.floor(Math.log10(whole / 4));
  const length = power * [5, 2, 1].find((factor) => factor * power <= whole / 4);
  const bar = make("span", { className: "scale" }, length >= 1000 ? `${length / 1000} mm` : `${length} µm`);
  bar.style.width = `${(100 * length) / whole}%`;
  return bar;
}

function mapOf(found, panel) {
  const values = decode(panel.values, Int8Array);
  // Without a picture, grey squares show where the tissue lies.
  const ground = found.picture ? make("img", { src: jpeg(found.picture), alt: "" }) : paint(make("canvas"), found, values, () => "#d5d2d8");
  const heat = paint(make("canvas", { className: "heat" }), found, values, (value) => colourOf((value * found.peak) / 127));
  const marks = panel.best.map(([, , box], rank) => {
    const isRoomy = box[3] - box[1] > 0.05 * Math.max(...found.shape); // its number fits inside
    return placeOn(make("span", { className: isRoomy ? "mark roomy" : "mark" }, make("b", {}, rank + 1)), box, found.shape);
  });
  const map = make("div", { className: "map", role: "img", ariaLabel: `Evidence for ${classes[panel.number]}` }, ground, heat, ...marks, found.mpp && scaleBar(found));
  map.style.setProperty("--aspect", found.shape[1] / found.shape[0]);
  return { map, marks };
}

// A tile that was not read from the scan is cut from the overview.
function pictureOf(found, [instance, , [top, left, bottom, right]]) {
  if (found.tiles[instance]) return make("img", { src: jpeg(found.tiles[instance]), alt: "" });
  if (!found.picture) return null;
  const side = Math.max(bottom - top, right - left), [y, x] = [(top + bottom - side) / 2, (left + right - side) / 2];
  const whole = placeOn(make("img", { src: jpeg(found.picture), alt: "" }), [-y, -x, found.shape[0] - y, found.shape[1] - x], [side, side]);
  return make("span", { className: "cut" }, whole);
}

function showLegend() {
  const low = report.isSigned ? -report.limit : 0, round = (value) => +value.toPrecision(2);
  const stops = Array.from({ length: 21 }, (_, i) => colourOf(low + ((report.limit - low) * i) / 20));
  byId("ramp").style.backgroundImage = `linear-gradient(to right, ${stops})`;
  byId("ramp-low").textContent = low ? `against (${round(low)})` : "none (0)";
  byId("ramp-high").textContent = `strongly for (${round(report.limit)} or more)`;
}

byId("opacity").oninput = ({ target }) => document.body.style.setProperty("--opacity", target.value / 100);
byId("opacity").dispatchEvent(new Event("input")); // a browser may restore its value
showLegend();
