// The form, and its answer.

// How long an answer keeps its colours if nothing is seen to go wrong.
const answerFreshMs = 30000;
// The page does not know the service's default timeout, so it allows for the usual upper limit.
const longestDefaultMs = 60000;
const unitMs = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, "": 1e3, s: 1e3, m: 6e4, h: 36e5 };

// The question that waits, and the answer on show while it is fresh. Each is null otherwise.
let waiting = null;
let fresh = null;

const expectations = {
  write: "A create or an update. With latest: every write so far",
  delete: "A delete. With latest: the key or object is gone",
  any: "A write or a delete. With latest: it may be absent",
  reached: "Each server is at that version or past it",
  present: "With latest: the key or object exists",
};
const explainExpect = () => show($("expected"), expectations[formField("expect").value]);

// readForm returns the question as pairs of name and value, without the blank ones. An etcd key may start or end with a space.
function readForm() {
  return [...new FormData($("ask"))]
    .map(([name, text]) => [name, name === "key" ? text : text.trim()])
    .filter(([, text]) => text !== "")
    .flatMap(([name, text]) => (name === "stopping" ? memberNames(text) : [text]).map((value) => [name, value]));
}

// memberNames gives one empty name for commas alone, which the service refuses. With none, it would answer a weaker question.
function memberNames(text) {
  const names = text.split(",").map((name) => name.trim()).filter((name) => name !== "");
  return names.length > 0 ? names : [""];
}

// timeoutMs may be lax, since the service refuses a malformed timeout at once.
function timeoutMs(text) {
  if (text === null) return longestDefaultMs;
  return [...text.matchAll(/([\d.]+)([^\d.]*)/g)].reduce((sum, [, n, unit]) => sum + (n * unitMs[unit] || 0), 0);
}

// asked repeats the whole question, since a part of the form may be folded away.
function asked(question) {
  const fields = [...new Set(question.keys())].map((name) => [labelOf(name), question.getAll(name).join(", ")]);
  return el("dl", {}, ...[["Cluster", cluster || "default"], ...fields].map(([label, value]) =>
    el("div", {}, el("dt", {}, label), el("dd", {}, el("bdi", {}, value)))));
}

// A member that agrees has no reason, so only its message tells that it agrees on an absence.
const foundAbsent = (member, question) => member.state === "observed" && member.message === "it is absent" && question.get("expect") !== "delete";

function headline(report, question) {
  const absent = report.ok && report.tiers?.some((tier) => tier.members.some((m) => foundAbsent(m, question)));
  if (!question.has("stopping")) return [absent ? "absent" : report.verdict];
  return report.ok ? ["safe to stop", ...(absent ? ["absent"] : [])] : ["do not stop", report.verdict];
}

// explain points a refusal at the field that it names, and unfolds that field.
function explain(report) {
  const [, name, problem] = /^(\w+): (.*)/s.exec(report.message) ?? [];
  const field = report.verdict === "invalid" && formField(name);
  if (!field) return plain(report.message);
  field.setAttribute("aria-invalid", "true");
  field.closest("details")?.setAttribute("open", "");
  return `${labelOf(name)}: ${plain(problem)}`;
}

function showAnswer(report, question) {
  forgetAnswer();
  const members = (tier) => tier.members.map((m) => el("span", {}, el("bdi", {}, m.host ?? m.name), " ", badge(foundAbsent(m, question) ? "absent" : m.state)));
  const time = when(Date.now()) + (report.elapsedSeconds ? ` · after ${duration(report.elapsedSeconds)}` : "");
  $("answer").replaceChildren(el("div", {},
    heading(...headline(report, question).map(badge), quiet(time)),
    asked(question),
    el("p", {}, explain(report)),
    ...warnings(report.warnings),
    ...(report.tiers ?? []).map((tier) => heading(quiet(tierName(tier)), ...members(tier)))));
  $("answer").scrollIntoView({ block: "nearest" });
  if (report.tiers) fresh = { until: Date.now() + answerFreshMs };
}

function forgetAnswer() {
  waiting?.request.abort();
  waiting = fresh = null;
  $("answer").replaceChildren();
  for (const field of $("ask").elements) field.removeAttribute("aria-invalid");
}

// outdateAnswer greys the answer for good: a cluster that recovers may have been restored meanwhile.
function outdateAnswer(why) {
  if (!fresh) return;
  fresh = null;
  $("answer").firstChild.classList.add("outdated");
  $("answer").prepend(heading(badge("out of date"), `${why} Check again.`));
}

// ageAnswer goes by the clock, since timers stand still while a device sleeps.
function ageAnswer() {
  if (fresh && Date.now() >= fresh.until) outdateAnswer(`This answer is more than ${duration(answerFreshMs / 1000)} old.`);
}

function giveUpQuestion(message) {
  if (waiting) showAnswer(noAnswer(message), waiting.question);
}

async function ask(event) {
  event.preventDefault();
  forgetAnswer();
  const question = new URLSearchParams(readForm());
  const request = new AbortController();
  waiting = { question, request };
  $("answer").append(el("div", {}, heading(badge("waiting")), asked(question)));
  $("answer").scrollIntoView({ block: "nearest" });
  const report = await get("v1/observe", [...question], request.signal, timeoutMs(question.get("timeout")) + patienceMs);
  if (!request.signal.aborted) showAnswer(report, question);
}
