// Only one page of the queue is in the document, so that any number of bags stays quick.
const ON_SCREEN = 15, ON_PAPER = 300;
const table = byId("queue"), collator = new Intl.Collator(undefined, { numeric: true });
const hasLongIds = bags.some((bag) => bag.id.length > 10);
let sorted = [...bags], listed = bags, order = "place", sign = 1, first = 0, pageSize = ON_SCREEN, cell = null;

// Each filter reads its own column only.
function byText(name, wholeFirst) {
  const field = make("input", { type: "search", placeholder: "Search", size: 6 });
  const test = (text) => {
    const wanted = text.toLowerCase(), own = (bag) => bag[name].toLowerCase();
    const isWhole = wholeFirst && bags.some((bag) => own(bag) === wanted);
    return (bag) => (isWhole ? own(bag) === wanted : own(bag).includes(wanted));
  };
  return { field, test, says: () => `“${field.value.trim()}”` };
}

function byChoice(options, matches) {
  const field = make("select", {}, new Option("All", ""), ...options.map((text, i) => new Option(text, i)));
  return { field, test: (value) => (bag) => matches(bag, +value), says: () => options[field.value] };
}

const byClass = (name) => byChoice(classes, (bag, number) => bag[name].includes(number));

function bySite() {
  const sites = [...new Set(bags.map((bag) => bag.site))].sort(collator.compare);
  return byChoice(sites.map((site) => site || "not known"), (bag, i) => bag.site === sites[i]);
}

const STATES = {
  "not yet reviewed": (bag) => !answerFor(bag),
  "reviewed by you": (bag) => bag.place in choices,
  "verified before": (bag) => bag.expert,
};
const COLUMNS = [
  { name: "place", title: "Rank", kind: "number", value: (bag) => bag.place, text: (bag) => bag.place + 1 },
  { name: "id", title: capital(words.bag), kind: "id own-line", filter: byText("id") },
  "patient" in bags[0] && { name: "patient", title: capital(words.patient), kind: "id", filter: byText("patient", true) },
  "site" in bags[0] && { name: "site", title: capital(words.site), filter: bySite() },
  { name: "given", title: "votes" in bags[0] ? "Votes" : "Given", text: (bag) => tally(bag) ?? givenText(bag), filter: byClass("given") },
  { name: "predicted", title: "Predicted", text: predictedText, filter: byClass("predicted") },
  { name: "settled", title: "Settled", text: (bag) => named(bag.settled), filter: byClass("settled") },
  { name: "confidence", title: "Confidence", kind: "number", value: (bag) => bag.confidence, text: confidenceText },
  {
    name: "answer", title: `Your ${words.label}`, kind: "answer", text: answerText,
    filter: byChoice(Object.keys(STATES), (bag, i) => Object.values(STATES)[i](bag)),
  },
].filter(Boolean).map((column) => ({ text: (bag) => bag[column.name], ...column }));

function predictedText(bag) {
  return bag.chances.length ? named(bag.predicted) : "not tested";
}

function confidenceText(bag) {
  return bag.expert || percent(bag.confidence);
}

function answerText(bag) {
  return answerFor(bag) ? named(answerFor(bag)) : "";
}

function tally(bag) {
  const votesFor = (number) => bag.votes.filter(([, said]) => said.includes(number)).length;
  return bag.votes && (bag.given.map((number) => `${classes[number]}\u00a0×${votesFor(number)}`).join("; ") || "none");
}

function answerControls(bag) {
  const onPaper = make("span", { className: bag.expert === "audited" || report.isMultiLabel ? "" : "on-paper" }, answerText(bag));
  if (bag.expert === "audited") return [onPaper];
  const isOwn = bag.place in choices, label = `${isOwn ? "Undo" : "Confirm"} ${bag.id}`;
  const action = button(isOwn ? "Undo" : "Confirm", () => choose(bag, isOwn ? null : bag.settled), {
    ariaLabel: label, title: isOwn ? "" : `Confirm ${named(bag.settled)}`, disabled: !isOwn && !!bag.expert,
  });
  if (report.isMultiLabel) return [button("Choose", () => openBag(bag, true)), action, onPaper];
  const menu = make("select", { ariaLabel: `Your ${words.label} for ${bag.id}` }, new Option("Choose…", ""));
  menu.append(...classes.map((name, number) => new Option(name, number)));
  menu.value = answerFor(bag)?.[0] ?? "";
  menu.onchange = () => choose(bag, menu.value ? [+menu.value] : null);
  return [menu, action, onPaper];
}

function rowFor(bag) {
  const contents = {
    id: () => [button(bag.id, () => openBag(bag, true), { className: "link", title: "Show the evidence" })],
    answer: () => answerControls(bag),
  };
  const isDisputed = bag.predicted.some((number) => !bag.given.includes(number));
  const cells = COLUMNS.map(({ name, kind = "", text }) =>
    make("td", { className: name === "predicted" && isDisputed ? "disputed" : kind }, ...(contents[name]?.() ?? [text(bag)])));
  return make("tr", { className: answerFor(bag) ? "reviewed" : "" }, ...cells);
}

function fitIds() {
  table.classList.remove("stacked");
  table.classList.toggle("stacked", hasLongIds && table.offsetWidth > table.parentElement.clientWidth);
}

const activeFilters = () => COLUMNS.filter(({ filter }) => filter?.field.value.trim());

function showPage(start = first) {
  first = start;
  const page = listed.slice(first, first + pageSize), body = table.tBodies[0];
  const controls = () => [...body.querySelectorAll("select, button")], focused = controls().indexOf(document.activeElement);
  body.replaceChildren(...page.map(rowFor));
  if (pageSize === ON_SCREEN) fitIds();
  controls()[focused]?.focus({ preventScroll: true });
  const filters = [...(cell ? [cell.says] : []), ...activeFilters().map(({ title, filter }) => `${title}: ${filter.says()}`)];
  const range = page.length ? `${count(first + 1)} to ${count(first + page.length)} of ${counted(listed.length)}` : `No ${words.bag} matches`;
  byId("listed").textContent = filters.length ? `${range}. Filtered from ${count(bags.length)} by ${filters.join("; ")}.` : `${range}.`;
  byId("unfilter").hidden = !filters.length;
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + pageSize >= listed.length;
}

function applyFilters() {
  const tests = activeFilters().map(({ filter }) => filter.test(filter.field.value.trim()));
  if (cell) tests.push((bag) => cell.places.has(bag.place));
  listed = sorted.filter((bag) => tests.every((test) => test(bag)));
  showPage(0);
  if (listed.length) openBag(listed[0]);
}

function listOnly(wanted) {
  for (const { filter } of activeFilters()) filter.field.value = "";
  cell = wanted;
  applyFilters();
}

function sortBy(column) {
  sign = column.name === order ? -sign : 1;
  order = column.name;
  const keys = bags.map(column.value ?? column.text), compare = column.value ? (a, b) => a - b : collator.compare;
  sorted.sort((a, b) => sign * compare(keys[a.place], keys[b.place]) || a.place - b.place);
  for (const { heading } of COLUMNS) heading.ariaSort = "none";
  column.heading.ariaSort = sign > 0 ? "ascending" : "descending";
  applyFilters();
}

for (const column of COLUMNS) {
  const { name, title, kind = "", filter } = column;
  column.heading = make("th", { className: kind, scope: "col" }, make("span", { className: "on-paper" }, title), button(title, () => sortBy(column)));
  table.tHead.rows[0].append(column.heading);
  table.tHead.rows[1].append(make("td", { className: kind }, filter?.field));
  if (!filter) continue;
  Object.assign(filter.field, { id: name === "id" ? "filter" : `filter-${name}`, ariaLabel: `Filter by ${title}` });
  filter.field.addEventListener(filter.field.options ? "change" : "input", applyFilters);
}
COLUMNS[0].heading.ariaSort = "ascending";

for (const link of document.querySelectorAll("[data-cell]")) {
  link.onclick = () => {
    listOnly({ says: link.title, places: new Set(report.cells[link.dataset.cell]) });
    byId("review").scrollIntoView();
  };
}
byId("unfilter").onclick = () => listOnly(null);
byId("previous").onclick = () => showPage(first - pageSize);
byId("next").onclick = () => showPage(first + pageSize);
// A slide that has just been reviewed stays in view, even if the filter would now hide it.
document.addEventListener("choices", () => showPage());
addEventListener("resize", () => pageSize === ON_SCREEN && fitIds());
addEventListener("beforeprint", () => {
  const start = first;
  for (const details of document.querySelectorAll("details:not(.panel)")) details.open = true;
  pageSize = ON_PAPER;
  table.classList.toggle("stacked", hasLongIds);
  showPage(0);
  addEventListener("afterprint", () => {
    pageSize = ON_SCREEN;
    showPage(start);
  }, { once: true });
});
