//! Threads run a small stack machine, on programs that are the same in every run.
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
enum Step {
    Push(u64),
    Add,
    Mix,
    Drop,
}

fn next(seed: &mut u64) -> u64 {
    *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    *seed >> 33
}

fn program(mut seed: u64) -> Vec<Step> {
    (0..200)
        .map(|_| match next(&mut seed) % 6 {
            0 => Step::Add,
            1 => Step::Mix,
            2 => Step::Drop,
            _ => Step::Push(next(&mut seed)),
        })
        .collect()
}

fn evaluate(steps: &[Step], stack: &mut Vec<u64>) -> u64 {
    stack.clear();
    for step in steps {
        match *step {
            Step::Push(value) => stack.push(value),
            Step::Drop => drop(stack.pop()),
            _ if stack.len() < 2 => stack.push(1),
            other => {
                let (a, b) = (stack.pop().unwrap(), stack.pop().unwrap());
                stack.push(if matches!(other, Step::Add) { a.wrapping_add(b) } else { a ^ b >> 3 });
            }
        }
    }
    stack.iter().filter(|value| *value % 2 == 1).count() as u64
}

fn work(seed: u64, rounds: u64) -> u64 {
    let (mut seen, mut stack) = (BTreeMap::new(), Vec::new());
    let programs: Vec<_> = (0..16).map(|number| program(seed * 16 + number)).collect();
    for round in 0..rounds {
        *seen.entry(evaluate(&programs[round as usize % 16], &mut stack)).or_insert(0) += 1;
    }
    seen.iter().map(|(value, times)| value * times).sum()
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn main() {
    let rounds = setting("ROUNDS", 5000);
    let threads: Vec<_> = (0..setting("THREADS", 4))
        .map(|seed| std::thread::spawn(move || work(seed, rounds)))
        .collect();
    println!("{}", threads.into_iter().map(|thread| thread.join().unwrap()).sum::<u64>());
}
