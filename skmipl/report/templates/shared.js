// Users' text reaches the page only through textContent, so it can never become markup.
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const { classes, words } = report;
// In the order of the queue. Classes are referred to by their numbers.
const bags = report.rows.map((row, place) => {
  const bag = { place };
  report.columns.forEach((name, i) => (bag[name] = row[i]));
  return bag;
});

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

const button = (text, onclick, properties) => make("button", { type: "button", onclick, ...properties }, text);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const count = (number) => number.toLocaleString("en");
const counted = (number) => `${count(number)} ${words.bag}${number === 1 ? "" : "s"}`;
const named = (numbers) => numbers.map((number) => classes[number]).join("; ") || "none";
const isSame = (first, second) => String(first) === String(second);
const isUnlabelled = (bag) => !report.isMultiLabel && !bag.votes && bag.given.length === classes.length;
const givenText = (bag) => (isUnlabelled(bag) && classes.length > 2 ? "any class" : named(bag.given));
const percent = (share) => (share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`);
