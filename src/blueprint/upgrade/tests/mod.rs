mod istio;
mod kubernetes;
mod together;
mod world;
