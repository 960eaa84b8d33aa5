// Runs long computations in short slices between the browser's events, so that the page stays responsive.

const jobs = new Map();
const channel = new MessageChannel(); // Unlike a timer, a message has no minimum delay.
let isScheduled = false;

function runSlice(name, job) {
  const start = performance.now();
  let step;
  do step = job.steps.next();
  while (!step.done && performance.now() - start < job.sliceMilliseconds);
  job.milliseconds += performance.now() - start;
  if (job.onSlice(step.value, job.milliseconds) || step.done) jobs.delete(name);
}

function scheduleSlices() {
  if (isScheduled || !jobs.size) return;
  isScheduled = true;
  channel.port2.postMessage(null);
}

channel.port1.onmessage = () => {
  isScheduled = false;
  for (const [name, job] of [...jobs]) runSlice(name, job);
  scheduleSlices();
};

// Replaces the job `name`. After each slice of the generator `steps`, `onSlice` receives its last value and the time
// used so far, and returns true to end the job.
export function startJob(name, steps, sliceMilliseconds, onSlice) {
  jobs.set(name, { steps, sliceMilliseconds, onSlice, milliseconds: 0 });
  scheduleSlices();
}

export const cancelJob = (name) => jobs.delete(name);
