// The reader's choices. They are stored under this report's key, since all local files share one store.
const STORE = `skmipl-report-${report.key}`;
let choices = {}, canStore = true;

function useStore(action) {
  try {
    action();
  } catch {
    canStore = false;
  }
}

function readChoices() {
  if (canStore) useStore(() => (choices = JSON.parse(localStorage.getItem(STORE)) ?? {}));
}

// What an expert has said, here or in an earlier round. Never a guess of the model.
const answerFor = (bag) => choices[bag.place] ?? (bag.expert ? bag.settled : undefined);

function choose(bag, numbers) {
  readChoices(); // another tab may have added some
  if (numbers && !(bag.expert && isSame(numbers, bag.settled))) choices[bag.place] = numbers;
  else delete choices[bag.place];
  useStore(() => localStorage.setItem(STORE, JSON.stringify(choices)));
  showChoices();
}

// Earlier corrections come along, so that the newest file is the only one needed.
const corrected = () => bags.filter((bag) => bag.place in choices || bag.expert === "verified");

function download() {
  // An apostrophe keeps a spreadsheet from evaluating the text. skmipl removes it again.
  const cell = (text) => `"${text.replace(/^(?='*(\s*[=+\-@]|[\t\r]))/, "'").replaceAll('"', '""')}"`;
  const rows = corrected().map((bag) => [bag.id, answerFor(bag).map((number) => classes[number]).join("; ")]);
  const lines = ["id,label", ...rows.map((row) => row.map(cell).join(",")), ""];
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n")], { type: "text/csv" }));
  make("a", { href, download: "corrections.csv" }).click();
}

function showChoices() {
  const made = Object.keys(choices).length, earlier = corrected().length - made;
  byId("progress").textContent = [
    made ? `You have reviewed ${counted(made)}.` : "You have reviewed none yet.",
    earlier ? `The download also holds the ${counted(earlier)} verified before.` : "",
    canStore ? "" : "This browser cannot keep your choices, so download them before you close the page.",
  ].join(" ");
  byId("download").disabled = !(made + earlier);
  byId("forget").disabled = !made;
  document.dispatchEvent(new Event("choices"));
}

byId("download").onclick = download;
byId("forget").onclick = () => {
  if (!confirm("Forget all the choices that you have made in this report?")) return;
  choices = {};
  useStore(() => localStorage.removeItem(STORE));
  showChoices();
};
addEventListener("storage", () => {
  readChoices();
  showChoices();
});
readChoices();
