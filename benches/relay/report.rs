//! The figures as Markdown, a row at a time.

use std::borrow::Borrow;
use std::fs;

use anyhow::Result;

use crate::compare::Comparison;
use crate::turns::Tally;
use crate::{Bench, nginx};

/// Samples of something that has no baseline.
pub struct Figure {
    label: &'static str,
    samples: Vec<f64>,
    show: fn(f64) -> String,
}

impl Figure {
    pub fn seconds(label: &'static str, samples: Vec<f64>) -> Self {
        Self { label, samples, show: |seconds| format!("{:.3} ms", seconds * 1e3) }
    }

    pub fn microseconds(label: &'static str, seconds: Vec<f64>) -> Self {
        Self { label, samples: seconds, show: |seconds| format!("{:.1} µs", seconds * 1e6) }
    }

    pub fn bytes(label: &'static str, samples: Vec<f64>) -> Self {
        Self { label, samples, show: |bytes| bytesize::ByteSize(bytes as u64).display().si().to_string() }
    }

    pub fn count(label: &'static str, count: usize) -> Self {
        Self { label, samples: vec![count as f64], show: |count| count.to_string() }
    }

    pub fn times(label: &'static str, ratio: f64) -> Self {
        Self { label, samples: vec![ratio], show: |ratio| format!("**{ratio:.2}**") }
    }
}

pub fn preamble(Bench { options, cores, corpus }: &Bench) -> Result<()> {
    let about = fs::read_to_string("/proc/cpuinfo")?;
    let model = about.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let (model, nginx) = (model.map_or("this machine", |(_, model)| model), nginx::version()?);
    println!("On {model} with {} cores, beside {nginx}.", cores.count);
    println!("{} pairs of {} ms turns. Tools are {}.", options.pairs, options.turn_ms, corpus.origin);
    if options.control {
        println!("A second nginx stands in the gateway's place.");
    }
    if cfg!(debug_assertions) {
        println!("This is a debug build: its figures mean nothing.");
    }
    Ok(())
}

pub fn section(title: &str, legend: &str) {
    println!("\n### {title}\n\n{legend}\n");
}

pub fn comparison_header(beside_nginx: bool) {
    if beside_nginx {
        section("Beside nginx", "Each cell is toolcrib / nginx.");
    } else {
        section("Against itself", "Each cell is the workload / its [baseline](#workloads).");
    }
    header(
        1,
        &["Workload", "CPU ratio", "Mean", "Range", "CPU µs", "Requests/s", "p50 µs", "p99 µs", "Peak MB"],
    );
}

pub fn comparison(name: &str, Comparison { subject, baseline, .. }: &Comparison) {
    let ratios = subject.cpu_over(baseline);
    let both = |decimals: usize, figure: fn(&Tally) -> f64| {
        format!("{:.decimals$} / {:.decimals$}", figure(subject), figure(baseline))
    };
    row(&[
        name,
        &format!("**{:.2}**", quantile(&ratios, 0.5)),
        &format!("{:.2}", subject.cpu.iter().sum::<f64>() / baseline.cpu.iter().sum::<f64>()),
        &format!("{:.2}-{:.2}", quantile(&ratios, 0.0), quantile(&ratios, 1.0)),
        &both(1, |tally| quantile(&tally.cpu, 0.5) * 1e6),
        &both(0, |tally| quantile(&tally.throughput, 0.5)),
        &both(0, |tally| quantile(&tally.latency, 0.5) * 1e6),
        &both(0, |tally| p99(&tally.latency) * 1e6),
        &both(1, |tally| tally.peak_bytes / 1e6),
    ]);
}

pub fn notes(notes: &[String]) {
    if !notes.is_empty() {
        println!("\n- {}", notes.join("\n- "));
    }
}

pub fn figures_header() {
    section(
        "Latency, memory and start",
        "A scale row that names no size has 100 upstreams, 10,000 tools and 1,000 skills.",
    );
    header(2, &["Workload", "Measure", "Samples", "Value, or p50", "p99", "Most"]);
}

pub fn figures(name: &str, figures: &[Figure]) {
    for Figure { label, samples, show } in figures {
        let [p50, p99, most] = [0.5, 0.99, 1.0].map(|share| show(quantile(samples, share)));
        match samples.len() {
            1 => row(&[name, label, "", &p50, "", ""]),
            count => row(&[name, label, &count.to_string(), &p50, &p99, &most]),
        }
    }
}

/// Marks the row, and gives the reason to print after the tables.
pub fn failure(name: &str, error: &anyhow::Error) -> String {
    row(&[name, "failed"]);
    format!("{name}: {error:#}")
}

/// The first `labels` columns hold text, and the rest numbers.
pub fn header(labels: usize, titles: &[&str]) {
    row(titles);
    println!("|{}{}", "---|".repeat(labels), "---:|".repeat(titles.len() - labels));
}

pub fn row(cells: &[impl Borrow<str>]) {
    println!("| {} |", cells.join(" | "));
}

pub fn p99(samples: &[f64]) -> f64 {
    quantile(samples, 0.99)
}

/// Interpolates between the two nearest samples, of which there is at least one.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}
