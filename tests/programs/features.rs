//! Generics, closures, macros and async functions, some of which never run.
use std::future::Future;
use std::pin::{pin, Pin};
use std::task::{Context, Poll, Waker};

macro_rules! larger {
    ($a:expr, $b:expr) => {
        if $a > $b { $a } else { $b }
    };
}

macro_rules! define {
    ($name:ident, $limit:expr) => {
        fn $name(value: u32) -> u32 {
            if value > $limit || value == 1 {
                return larger!(value, 7);
            }
            0
        }
    };
}

define!(above_three, 3);
define!(above_ninety, 90);

#[derive(Debug, Clone, PartialEq)]
enum Shape {
    Dot,
    Line(u32),
    Box { width: u32, height: u32 },
}

trait Sized2 {
    fn area(&self) -> u32;
    fn is_empty(&self) -> bool { self.area() == 0 }
    fn never(&self) -> bool { !self.is_empty() }
}

impl Sized2 for Shape {
    fn area(&self) -> u32 {
        match self {
            Shape::Dot | Shape::Line(0) => 0,
            Shape::Line(length) if length % 2 == 0 && *length > 2 => *length,
            Shape::Line(_) => 1,
            Shape::Box { width, height } => width * height,
        }
    }
}

impl Sized2 for u32 {
    fn area(&self) -> u32 { *self }
}

fn largest<T: PartialOrd + Copy>(all: &[T]) -> Option<T> {
    let mut best = *all.first()?;
    for &one in all { if one > best { best = one } }
    Some(best)
}

fn unused<T: Default>(flag: bool) -> Option<T> {
    flag.then(|| {
        T::default()
    })
}

struct Later(u32);

impl Future for Later {
    type Output = ();
    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        let Some(left) = self.0.checked_sub(1) else { return Poll::Ready(()) };
        self.0 = left;
        Poll::Pending
    }
}

async fn slowly<T: Sized2>(one: T) -> u32 {
    Later(2).await;
    if one.is_empty() {
        return 0;
    }
    async { Later(1).await; one.area() }.await
}

async fn never_polled() -> u32 {
    slowly(1).await
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut context) = (pin!(future), Context::from_waker(Waker::noop()));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut context) {
            break value;
        }
    }
}

fn main() {
    let shapes = [Shape::Dot, Shape::Line(3), Shape::Line(4), Shape::Box { width: 2, height: 3 }];
    let mut total: u32 = shapes.iter().map(|one| one.area()).filter(|area| *area > 0).sum();
    let never = |value: u32| {
        value + above_ninety(value)
    };
    'outer: for (turn, shape) in (0..).zip(shapes.iter().cycle()) {
        while total % 5 != 0 {
            total += 1;
            if turn > 8 { break 'outer; } else if *shape == Shape::Dot { continue 'outer; }
        }
        total += 1 + above_three(turn) + finish(slowly(shape.clone())) + finish(slowly(turn));
    }
    drop(never_polled());
    assert!(largest(&[1, 3, 2]) == Some(3) && largest::<f64>(&[]).is_none(), "{}", never(total));
    std::panic::set_hook(Box::new(|_| {}));
    let caught = std::panic::catch_unwind(|| {
        if total > 0 {
            panic!("{:?}", shapes[1]);
        }
        larger!(total, 1)
    });
    assert!(caught.is_err());
}
