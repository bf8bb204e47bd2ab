trait Handler {
    fn handle(&self, request: u64) -> u64;
}

struct Echo;

impl Handler for Echo {
    fn handle(&self, request: u64) -> u64 {
        common::respond(request)
    }
}

fn main() {
    let handler: &dyn Handler = std::hint::black_box(&Echo);
    let total: u64 = (0..50).map(|request| handler.handle(request)).sum();
    println!("{total} {}", cfg!(from_config));
}
