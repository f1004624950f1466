// Only one page of the queue is in the document, so that any number of bags stays quick.
const PAGE = 25;
const TITLES = {
  review_rank: "Rank", id: "Bag", given: "Given", predicted: "Predicted", label: "Settled",
  confidence: "Confidence", patient: "Group", site: "Site",
};
const { columns, data } = JSON.parse(document.getElementById("rows").textContent);
const bags = data.map((row) => Object.fromEntries(columns.map((name, i) => [name, row[i]])));
const names = Object.keys(TITLES).filter((name) => columns.includes(name));
const isNumber = (name) => typeof bags[0][name] === "number";
const [table, filter, previous, next] =
  ["queue", "filter", "previous", "next"].map((id) => document.getElementById(id));
const collator = new Intl.Collator(undefined, { numeric: true });
let order = "review_rank", sign = 1, first = 0;

for (const bag of bags) {
  bag.text = names.filter((name) => !isNumber(name)).map((name) => bag[name]).join("\n").toLowerCase();
}

function fill(cell, bag, name) {
  cell.className = isNumber(name) ? "number" : "";
  if (name === "id" && document.getElementById(`bag-${bag.review_rank}`)) {
    cell = cell.appendChild(document.createElement("a"));
    cell.href = `#bag-${bag.review_rank}`;
  }
  cell.textContent = name === "confidence" ? `${Math.round(100 * bag[name])}%` : bag[name];
}

function show(start) {
  first = start;
  const wanted = filter.value.trim().toLowerCase();
  const matching = bags.filter((bag) => bag.text.includes(wanted));
  const page = matching.slice(first, first + PAGE);
  table.tBodies[0].replaceChildren();
  for (const bag of page) {
    const row = table.tBodies[0].insertRow();
    for (const name of names) fill(row.insertCell(), bag, name);
  }
  table.caption.textContent = page.length
    ? `Bags ${first + 1} to ${first + page.length} of ${matching.length.toLocaleString("en")}`
    : "No bag matches.";
  previous.disabled = first === 0;
  next.disabled = first + PAGE >= matching.length;
  names.forEach((name, i) => {
    const direction = sign > 0 ? "ascending" : "descending";
    table.tHead.rows[0].cells[i].ariaSort = name === order ? direction : "none";
  });
}

for (const name of names) {
  const heading = table.tHead.rows[0].appendChild(document.createElement("th"));
  heading.className = isNumber(name) ? "number" : "";
  heading.appendChild(document.createElement("button")).textContent = TITLES[name];
  heading.onclick = () => {
    sign = name === order ? -sign : 1;
    order = name;
    const compare = isNumber(name) ? (a, b) => a - b : collator.compare;
    bags.sort((a, b) => sign * compare(a[name], b[name]) || a.review_rank - b.review_rank);
    show(0);
  };
}
filter.oninput = () => show(0);
previous.onclick = () => show(first - PAGE);
next.onclick = () => show(first + PAGE);
show(0);
