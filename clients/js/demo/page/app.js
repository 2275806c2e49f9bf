import { connect } from "./beam-ldp.js";

const values = {
  theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light",
  screen: innerWidth < 600 ? "phone" : innerWidth < 1000 ? "tablet" : "desktop",
  load_ms: Math.round(performance.now()),
};
document.getElementById("values").textContent = JSON.stringify(values, null, 2);

// A key is public, and must be one of those that the collector has declared.
const { region } = new Intl.Locale(navigator.language);
const key = ["US", "FR", "NZ"].includes(region) ? region : "elsewhere";

const outcome = document.getElementById("outcome");
try {
  const device = await connect(document.body.dataset.collector, { maxEpsilon: 4, key });
  const { spent, waiting } = await device.report(values);
  outcome.textContent =
    (spent ? `This visit spent epsilon ${spent}. ` : "This visit spent nothing. ") +
    (waiting ? "A report is stored, and will be sent later." : "The collector has today's report.");
} catch (error) {
  outcome.textContent = `Nothing was reported. ${error.message}`;
}
