// One bag at a time: what was said of it, the evidence, and the reader's choice.
const OPEN_PANELS = 3;
const loaded = {};
let current = null;

// A local page may not fetch files, but it may run them as scripts, which call this.
function addEvidence(found) {
  Object.assign(loaded, found);
}

async function evidenceFor(bag) {
  if (!(bag.place in loaded)) {
    const inPage = byId(`evidence-${bag.part}`);
    if (inPage) addEvidence(JSON.parse(inPage.textContent));
    else {
      const src = `${encodeURIComponent(report.folder)}/${report.key}-${bag.part}.js`;
      await new Promise((done) => document.head.append(make("script", { src, onload: done, onerror: done })));
    }
  }
  return loaded[bag.place];
}

function facts(bag) {
  const votes = bag.votes && make("ul", { className: "votes" }, ...bag.given.map((number) => {
    const voters = bag.votes.filter(([, said]) => said.includes(number)).map(([who]) => report.annotators[who]);
    return make("li", {}, make("strong", {}, classes[number]), `: ${voters.join(", ")}`);
  }));
  const chances = bag.chances.slice(0, 4).map(([number, chance]) => `${classes[number]} (${percent(chance)})`);
  const entries = [
    [capital(words.patient), bag.patient],
    [capital(words.site), bag.site],
    bag.votes ? ["Who voted what", bag.votes.length ? votes : "nobody"] : ["Given", givenText(bag)],
    ["The model says", chances.join(", ") || "not tested"],
    ["Settled", `${named(bag.settled)} (${confidenceText(bag)})`],
  ];
  return entries.filter(([, value]) => value).map(([term, value]) => make("div", {}, make("dt", {}, term), make("dd", {}, value)));
}

function showAnswer() {
  const bag = current, answer = answerFor(bag) ?? (report.isMultiLabel ? bag.settled : []);
  for (const box of boxes) box.checked = answer.includes(+box.value);
  byId("answer").disabled = bag.expert === "audited";
  byId("confirm").textContent = `Confirm ${named(bag.settled)}`;
  byId("confirm").hidden = !!answerFor(bag);
  byId("undo").hidden = !(bag.place in choices);
  byId("answered").textContent = bag.place in choices ? `You chose ${answerText(bag)}.` : bag.expert ? `${capital(bag.expert)} before.` : "";
}

function describe([instance, value, box]) {
  const place = box ? `, at x ${count(box[1])} and y ${count(box[0])}` : "";
  return `${capital(words.instance)} ${instance}${place}: score ${value}`;
}

function enlarge(found, panel, rank) {
  const { map, marks } = mapOf(found, panel), best = panel.best[rank], picture = best && pictureOf(found, best);
  marks[rank]?.classList.add("pointed");
  const title = `${current.id}: evidence for ${classes[panel.number]}`;
  byId("large-title").textContent = best ? `${title}, no. ${rank + 1}. ${describe(best)}.` : title;
  byId("large-pictures").replaceChildren(...(picture ? [make("div", { className: "tile" }, picture)] : []), map);
  if (!byId("large").open) byId("large").showModal();
}

function bodyOf(found, panel) {
  if (!found.shape) return [make("ol", {}, ...panel.best.map((best) => make("li", {}, describe(best))))];
  const { map, marks } = mapOf(found, panel);
  map.onclick = () => enlarge(found, panel);
  const tiles = panel.best.map((best, rank) => {
    const point = (isOn) => () => marks[rank].classList.toggle("pointed", isOn);
    const tile = button(pictureOf(found, best), () => enlarge(found, panel, rank), {
      className: "tile", title: describe(best), onmouseenter: point(true), onfocus: point(true), onmouseleave: point(false), onblur: point(false),
    });
    tile.append(make("small", {}, make("b", {}, rank + 1), ` ${words.instance} ${best[0]}`, make("br"), `score ${best[1]}`));
    return tile;
  });
  return [map, make("div", { className: "tiles" }, ...tiles)];
}

function panelFor(bag, found, panel, isOpen) {
  const chance = bag.chances.find(([number]) => number === panel.number)[1];
  const role = bag.given.includes(panel.number) ? "given" : "not given";
  const heading = make("summary", {}, make("strong", {}, classes[panel.number]), make("span", { className: "quiet" }, ` (${percent(chance)}, ${role})`));
  const details = make("details", { className: "panel", open: isOpen }, heading);
  details.ontoggle = () => details.open && details.children.length === 1 && details.append(...bodyOf(found, panel));
  details.ontoggle();
  return details;
}

function remarkOn(bag, found) {
  if (bag.part === null) return report.hasEvidence ? `No evidence was drawn for this ${words.bag}.` : "";
  if (!found) return `The evidence for this ${words.bag} lies in the folder ${report.folder}, which must stay beside this page.`;
  return found.remark;
}

async function openBag(bag, shouldScroll) {
  current = bag;
  const position = listed.indexOf(bag);
  byId("bag-id").textContent = bag.id;
  byId("bag-id").style.setProperty("--letters", bag.id.length);
  byId("bag-place").textContent = `${count(position + 1)} of ${count(listed.length)} in the list`;
  byId("before").disabled = position <= 0;
  byId("after").disabled = position + 1 >= listed.length;
  byId("facts").replaceChildren(...facts(bag));
  byId("panels").replaceChildren();
  showAnswer();
  const found = bag.part === null ? null : await evidenceFor(bag);
  if (current !== bag) return; // the reader has moved on
  byId("remark").textContent = remarkOn(bag, found);
  byId("legend").hidden = !found?.shape;
  byId("panels").replaceChildren(...(found?.panels ?? []).map((panel, i) => panelFor(bag, found, panel, i < OPEN_PANELS || bag.settled.includes(panel.number))));
  if (shouldScroll) {
    byId("viewer").scrollIntoView();
    byId("viewer").focus({ preventScroll: true });
  }
}

function step(by) {
  const position = listed.indexOf(current) + by;
  if (!listed[position]) return;
  showPage(position - (position % pageSize));
  openBag(listed[position], true);
}

const boxes = classes.map((name, value) => {
  const box = make("input", { type: report.isMultiLabel ? "checkbox" : "radio", name: "answer", value });
  box.onchange = () => choose(current, boxes.filter(({ checked }) => checked).map(({ value }) => +value));
  byId("options").append(make("label", {}, box, name));
  return box;
});
byId("confirm").onclick = () => choose(current, current.settled);
byId("undo").onclick = () => choose(current, null);
byId("before").onclick = () => step(-1);
byId("after").onclick = () => step(1);
document.onkeydown = ({ key, ctrlKey, metaKey, target }) => {
  if (target.matches("select, [type=search]") || byId("large").open) return;
  if (/^[np]$/.test(key) && !ctrlKey && !metaKey) step(key === "n" ? 1 : -1);
};
byId("large").onclick = ({ target }) => {
  if (target.matches("dialog, #close")) byId("large").close();
};
document.addEventListener("choices", showAnswer);
openBag(bags[0]);
showChoices();
