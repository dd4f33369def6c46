// Returns `run(work, delay)`. Each run cancels the one before, waiting or under way, so only the newest can land.
export function latestOnly(onError) {
  let controller, timer;
  return (work, delay = 0) => {
    clearTimeout(timer);
    controller?.abort();
    const { signal } = (controller = new AbortController());
    timer = setTimeout(() => work(signal).catch((error) => signal.aborted || onError(error)), delay);
  };
}
