// Keeping the page up to date.

const refreshMs = 1000;
// One missed status may be a hiccup, which a long question should outlast.
const missesToGiveUp = 2;

let refreshing = new AbortController();
let nextRefresh;
let misses = 0;
let knownFaults = [];

function accept(status) {
  misses = 0;
  cluster = status.cluster;
  showStatus(status);
  const found = faults(status);
  if (found.some((fault) => !knownFaults.includes(fault))) outdateAnswer("The cluster's health has changed since this answer.");
  knownFaults = found;
}

function miss(message) {
  showTrouble(message);
  outdateAnswer("The cluster's health has been unknown since this answer.");
  if (++misses >= missesToGiveUp) giveUpQuestion(message);
}

// refresh replaces any earlier one, whose late answer could otherwise cover a newer status.
async function refresh() {
  clearTimeout(nextRefresh);
  refreshing.abort();
  refreshing = new AbortController();
  const { signal } = refreshing;
  ageAnswer();
  const status = await get("v1/status", [], signal, patienceMs);
  if (signal.aborted) return;
  nextRefresh = setTimeout(refresh, document.hidden ? 10 * refreshMs : refreshMs);
  if (status.clusters) accept(status);
  else miss(status.message);
}

$("ask").addEventListener("submit", ask);
// A yes must not stand under a question that it does not answer.
$("ask").addEventListener("input", forgetAnswer);
$("ask").addEventListener("input", explainExpect);
$("cluster").addEventListener("change", () => {
  cluster = $("cluster").value;
  history.replaceState(null, "", address("").search);
  forgetAnswer();
  clearStatus();
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
explainExpect();
clearStatus();
refresh();
