//! Calls through trait objects, prints a sum, and then waits for ever unless it has an argument.
use std::hint::black_box;

trait Handler {
    fn handle(&self, request: u64) -> u64;
}

struct Common;
struct Occasional;
struct Rare;

impl Handler for Common {
    fn handle(&self, request: u64) -> u64 {
        request * 3
    }
}

impl Handler for Occasional {
    fn handle(&self, request: u64) -> u64 {
        request / 7
    }
}

impl Handler for Rare {
    fn handle(&self, request: u64) -> u64 {
        request % 11
    }
}

#[inline(never)]
fn serve(handler: &dyn Handler, request: u64) -> u64 {
    handler.handle(request)
}

fn main() {
    let mut total = 0;
    for request in 0..100_000 {
        let handler: &dyn Handler = match request % 100 {
            0 => &Rare,
            1..=30 => &Occasional,
            _ => &Common,
        };
        total += serve(black_box(handler), request);
    }
    println!("{total}");
    while std::env::args().len() == 1 {
        std::thread::park();
    }
}
