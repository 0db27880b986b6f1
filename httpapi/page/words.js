// Times, names and the service's messages, in the page's words.

const tierName = (t) => (t.resource ? `${t.tier} · ${t.resource}` : t.tier);
const formField = (name) => [...$("ask").elements].find((field) => field.name === name && field.labels?.length > 0);
const labelOf = (name) => formField(name).labels[0].firstChild.data.trim();

const firstFew = (names) => (names.length > 3 ? `${names.slice(0, 3).join(", ")} and ${names.length - 3} more` : names.join(", "));

function when(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(1))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

// The parts of a message that plain looks at. Quoted text is a caller's, and is matched only to be skipped.
const advice = new RegExp([
  /"(?:[^"\\]|\\.)*"/,
  /(?<= )--[a-z-]+(?:[ =][a-z]+)? \((?<pair>[a-z]+=[a-z]*)\)/,
  /(?<= )(?<parameter>[a-z]+=[a-z]*)(?=$|[ ,;)])/,
  /(?<=^|[ (])(?<owner>this service's |another |a )?--(?<flag>[a-z][a-z-]*(?:=[a-z]+)?)/,
].map((part) => part.source).join("|"), "g");

// These flags are the command's alone. Any other is a setting of the service, under the same name.
const commandFlags = ["served", "hash", "admits", "rejects", "server"];

// plain points a message's advice at the form's fields. The status words it once for all readers, so the service cannot.
function plain(message = "") {
  return message.replace(advice, (text, ...details) => {
    const { pair, parameter, owner, flag } = details.at(-1);
    if (commandFlags.includes(flag)) return `the command's “${flag}” option`;
    if (flag) return `${owner ?? "the service's "}“${flag}” setting`;
    const [name, value] = (pair ?? parameter ?? "").split("=");
    if (!formField(name)) return pair && commandFlags.includes(name) ? `the command's “${name}” option` : text;
    return value ? `“${labelOf(name)}: ${value}”` : `the “${labelOf(name)}” field`;
  });
}

// stopAdvice returns the words with which the service opens its answer to a question about stopping.
const stopAdvice = (message) => /^(safe to stop|do not stop)\b/.exec(message)?.[0];
