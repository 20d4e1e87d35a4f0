# Random search. ASHA stops the trials that lag on validation forecasting.
random:
  pretrain.learning_rate: {loguniform: [1e-4, 1e-2]}
  pretrain.weight_decay: {choice: [0, 1e-7, 1e-6, 1e-5]}
  pretrain.batch_size: {choice: [128, 256, 1024]}
samples: 16
asha: {grace_epochs: 2, reduction_factor: 3}
