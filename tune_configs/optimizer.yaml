# Optuna chooses each trial from the earlier ones. ASHA stops the trials that lag on validation forecasting.
settings:
  pretrain.start_competes: false  # else trials that gain nothing all show the untrained adapter
  pretrain.epochs: 12
random:
  pretrain.learning_rate: {loguniform: [1e-5, 3e-3]}
  pretrain.weight_decay: {choice: [0, 1e-7, 1e-6, 1e-5]}
  pretrain.batch_size: {choice: [128, 256, 1024]}
searcher: optuna
samples: 24
asha: {grace_parts: 2, reduction_factor: 3}
