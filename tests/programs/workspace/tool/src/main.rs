fn main() {
    println!("{}", common::respond(4));
}
