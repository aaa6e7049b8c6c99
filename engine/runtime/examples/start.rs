#![allow(clippy::print_stdout)]

use std::time::Duration;

use gatefold::{Attempt, BoxError, Context, Engine, StepError, Worker};

async fn charge(cents: u64, attempt: Attempt) -> Result<String, StepError> {
    println!("charging {cents} cents");
    Ok(format!("payment {:.8}", attempt.idempotency_key()))
}

async fn order(context: Context, cents: u64) -> Result<String, BoxError> {
    let payment = context.step("charge", cents, charge).attempts(5).await?;
    context.sleep("cool off", Duration::from_secs(3)).await?;
    let shipping = context.step("ship", payment, async |payment, _| {
        println!("shipping for {payment}");
        Ok(format!("shipped for {payment}"))
    });
    Ok(shipping.await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let worker = Worker::new(Engine::open("orders").await?); // a folder, or postgres://…
    let orders = worker.register("order@1", order)?;
    worker.recover().await?;
    // Kill it at any point and run it again. It goes on from where it was.
    let receipt: String = orders.start("order-42", &1999).await?.result().await?;
    println!("{receipt}");
    worker.shutdown(Duration::from_secs(5)).await;
    Ok(())
}
