"""The dashboards' queries, as PromQL."""

CHOSEN = 'fusion=~"$fusion", w=~"$w", rerank=~"$rerank"'
REPLICAS = 'job="nearfar", instance=~"$instance"'
SETTINGS = "fusion, w, rerank"


def series(name: str, *matchers: str) -> str:
    return f"nearfar_{name}{{{', '.join(matchers)}}}"


def rate(name: str, by: str, *matchers: str) -> str:
    return f"sum by ({by}) (rate({series(name, *matchers)}[$__rate_interval]))"


def total(name: str, by: str, *matchers: str) -> str:
    """A counter's growth over the dashboard's range, as a whole number.

    `increase` extrapolates, and misses what a series counted before its first scrape, which for a short
    trial of a new `w` is much of it. This adds up the steps; a new series, or one of a new process,
    counts in full.
    """
    counter = series(name, CHOSEN, *matchers)
    started = 'process_start_time_seconds{job="nearfar"}'
    same_process = f"{started} == last_over_time({started}[1h] offset $__interval)"
    # Looks further back only across failed scrapes: otherwise an absent series really was at 0.
    was_up = 'up{job="nearfar"} offset $__interval == 1'
    before_gap = f"last_over_time({counter}[1h] offset $__interval) unless on (instance) {was_up}"
    growth = f"({counter} - ({counter} offset $__interval or ({before_gap}))) >= 0"
    # Adding 0 drops the metric's name, as the subtraction does.
    step = f"({growth} and on (instance) {same_process}) or {counter} + 0"
    return f"sum by ({by}) (sum_over_time(({step})[$__range:$__interval]))"


def per(dividend: str, divisor: str, labels: str = SETTINGS) -> str:
    return f"{dividend} / on ({labels}) group_left () ({divisor} > 0)"


def quantile(share: float, name: str, by: str, *matchers: str) -> str:
    return f"histogram_quantile({share}, {rate(f'{name}_bucket', f'{by}, le', REPLICAS, *matchers)}) >= 0"
